#include "aleator/stochastic/distributions/composite_transforms.h"

#include <ATen/WrapDimUtils.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

namespace {

c10::DimVector with_end_replaced(at::IntArrayRef shape, at::IntArrayRef from, at::IntArrayRef to) {
  require_shape(shape.size() >= from.size() && shape.slice(shape.size() - from.size()) == from,
                "ReshapeTransform: the shape ", shape, " must end in ", from);
  c10::DimVector replaced(shape.slice(0, shape.size() - from.size()));
  replaced.append(to.begin(), to.end());
  return replaced;
}

}  // namespace

bool InverseTransform::equals(const Transform& other) const {
  return both<InverseTransform>(other) &&
         base_->equals(*static_cast<const InverseTransform&>(other).base_);
}

IndependentTransform::IndependentTransform(AnyTransform base, int64_t reinterpreted_batch_ndims)
    : base_(std::move(base)), dims_(reinterpreted_batch_ndims) {
  require_shape(dims_ >= 0, "IndependentTransform: reinterpreted_batch_ndims must not be ",
                "negative, but is ", dims_);
}

at::Tensor IndependentTransform::operator()(const at::Tensor& x) const {
  require_shape(x.dim() >= event_dim(), name(), ": x must have at least ", event_dim(),
                " dimensions");
  return (*base_)(x);
}

at::Tensor IndependentTransform::inverse(const at::Tensor& y) const {
  require_shape(y.dim() >= image_event_dim(), name(), ": y must have at least ", image_event_dim(),
                " dimensions");
  return base_->inverse(y);
}

at::Tensor IndependentTransform::log_abs_det_jacobian(const at::Tensor& x,
                                                      const at::Tensor& y) const {
  return sum_last(base_->log_abs_det_jacobian(x, y), dims_);
}

bool IndependentTransform::equals(const Transform& other) const {
  if (!both<IndependentTransform>(other)) return false;
  const auto& same = static_cast<const IndependentTransform&>(other);
  return dims_ == same.dims_ && base_->equals(*same.base_);
}

ReshapeTransform::ReshapeTransform(at::IntArrayRef in_shape, at::IntArrayRef out_shape)
    : in_shape_(in_shape), out_shape_(out_shape) {
  const auto is_negative = [](int64_t size) { return size < 0; };
  require_shape(
      c10::multiply_integers(in_shape) == c10::multiply_integers(out_shape) &&
          std::ranges::none_of(in_shape, is_negative) &&
          std::ranges::none_of(out_shape, is_negative),
      "ReshapeTransform: in_shape and out_shape must be shapes of equally many elements, ",
      "but are ", in_shape, " and ", out_shape);
}

at::Tensor ReshapeTransform::log_abs_det_jacobian(const at::Tensor& x,
                                                  const at::Tensor& /*y*/) const {
  return x.new_zeros(with_end_replaced(x.sizes(), in_shape_, {}));
}

c10::DimVector ReshapeTransform::forward_shape(at::IntArrayRef shape) const {
  return with_end_replaced(shape, in_shape_, out_shape_);
}

c10::DimVector ReshapeTransform::inverse_shape(at::IntArrayRef shape) const {
  return with_end_replaced(shape, out_shape_, in_shape_);
}

bool ReshapeTransform::equals(const Transform& other) const {
  if (!both<ReshapeTransform>(other)) return false;
  const auto& same = static_cast<const ReshapeTransform&>(other);
  return in_shape_ == same.in_shape_ && out_shape_ == same.out_shape_;
}

CatTransform::CatTransform(std::vector<AnyTransform> parts, int64_t dim,
                           std::vector<int64_t> lengths)
    : parts_(std::move(parts)), dim_(dim), lengths_(std::move(lengths)) {
  if (lengths_.empty()) lengths_.assign(parts_.size(), 1);
  const auto keeps_dims = [](const AnyTransform& part) { return growth_of(*part) == 0; };
  require_shape(!parts_.empty() && lengths_.size() == parts_.size() &&
                    std::ranges::min(lengths_) >= 0 && std::ranges::all_of(parts_, keeps_dims),
                "CatTransform or StackTransform: give at least one transform, each of which keeps ",
                "the number of dimensions, and as many lengths or none");
}

std::vector<at::Tensor> CatTransform::split(const at::Tensor& t) const {
  const int64_t total = c10::sum_integers(lengths_);
  require_shape(dim_ >= -t.dim() && dim_ < t.dim() && t.size(dim_) == total, name(),
                ": the dimension ", dim_, " must have the size ", total, ", but the shape is ",
                t.sizes());
  require_shape(!squeezes() || at::maybe_wrap_dim(dim_, t.dim()) < t.dim() - event_dim(), name(),
                ": dim must lie before the parts' event dimensions; use CatTransform");
  return squeezes() ? t.unbind(dim_) : t.split_with_sizes(lengths_, dim_);
}

at::Tensor CatTransform::by_parts(
    const at::Tensor& t,
    c10::function_ref<at::Tensor(const Transform&, const at::Tensor&)> map) const {
  const IgnoreJumps trusted;
  std::vector<at::Tensor> pieces = split(t);
  for (size_t i = 0; i < pieces.size(); ++i) {
    const at::Tensor mapped = map(*parts_[i], pieces[i]);
    require_shape(mapped.sizes() == pieces[i].sizes(), name(), ": ", parts_[i]->name(),
                  " changes the shape ", pieces[i].sizes(), " of its piece to ", mapped.sizes(),
                  "; use parts that keep it");
    pieces[i] = mapped;
  }
  return squeezes() ? at::stack(pieces, dim_) : at::cat(pieces, dim_);
}

at::Tensor CatTransform::operator()(const at::Tensor& x) const {
  return by_parts(x, [](const Transform& part, const at::Tensor& t) { return part(t); });
}

at::Tensor CatTransform::inverse(const at::Tensor& y) const {
  return by_parts(y, [](const Transform& part, const at::Tensor& t) { return part.inverse(t); });
}

at::Tensor CatTransform::log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const {
  std::vector<at::Tensor> terms = split(x);
  const std::vector<at::Tensor> images = split(y);
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i] = sum_last(parts_[i]->log_abs_det_jacobian(terms[i], images[i]),
                        event_dim() - parts_[i]->event_dim());
  }
  const int64_t dim = at::maybe_wrap_dim(dim_, x.dim());
  if (dim >= x.dim() - event_dim()) return at::stack(terms).sum(0);
  return squeezes() ? at::stack(terms, dim) : at::cat(terms, dim);
}

std::vector<at::Tensor> CatTransform::parameters() const {
  return ComposeTransform(parts_).parameters();
}

int64_t CatTransform::event_dim() const {
  int64_t most = 0;
  for (const AnyTransform& part : parts_) most = std::max(most, part->event_dim());
  return most;
}

bool CatTransform::equals(const Transform& other) const {
  if (!both<CatTransform>(other) && !both<StackTransform>(other)) return false;
  const auto& same = static_cast<const CatTransform&>(other);
  return dim_ == same.dim_ && lengths_ == same.lengths_ && all_equal(parts_, same.parts_);
}

bool CatTransform::is_onto() const { return ComposeTransform(parts_).is_onto(); }

at::Tensor CatTransform::in_range(const at::Tensor& y) const {
  return by_parts(y, [](const Transform& part, const at::Tensor& t) {
    at::Tensor inside = part.in_range(t);
    while (inside.dim() < t.dim()) inside = inside.unsqueeze(-1);
    return inside.expand(t.sizes());
  });
}

at::Tensor CatTransform::increases(const at::Tensor& like) const {
  return by_parts(like, [](const Transform& part, const at::Tensor& t) {
    return part.increases(t).expand(t.sizes());
  });
}

at::Tensor CatTransform::into_range(const at::Tensor& y) const {
  return by_parts(y, [](const Transform& part, const at::Tensor& t) { return part.into_range(t); });
}

at::Tensor CumulativeDistributionTransform::operator()(const at::Tensor& x) const {
  return moved_into(distribution_->cdf(x), kOpenUnit);
}

c10::DimVector CumulativeDistributionTransform::forward_shape(at::IntArrayRef shape) const {
  const std::optional<c10::DimVector> both = broadcast(shape, distribution_->batch_shape());
  require_shape(both.has_value(), name(), ": the batch shape ", distribution_->batch_shape(),
                " does not broadcast against ", shape);
  return both.value();
}

}  // namespace aleator
