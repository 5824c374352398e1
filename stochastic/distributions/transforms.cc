#include "aleator/stochastic/distributions/transforms.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/scalar_tensor.h>

#include <ranges>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator {

using namespace internal;

namespace {

Parameter transform_parameter(const char* transform, const char* argument, const Parameter& given,
                              bool may_be_zero) {
  const at::Tensor t =
      given.tensor() != nullptr ? *given.tensor() : at::scalar_tensor(given.number(), at::kDouble);
  TORCH_CHECK(t.defined() && !t.is_complex(), transform, ": ", argument, " must be a real tensor");
  validate(transform, argument, t, kFinite);
  if (!may_be_zero) validate(transform, argument, "not be 0", [&] { return t != 0; });
  return given;
}

at::Tensor beside(const Parameter& parameter, const at::Tensor& x) {
  if (parameter.tensor() != nullptr) return *parameter.tensor();
  return at::scalar_tensor(parameter.number(),
                           x.is_floating_point() ? x.options() : at::device(x.device()));
}

bool same_parameter(const Parameter& a, const Parameter& b) {
  if (a.tensor() == nullptr) return b.tensor() == nullptr && a.number() == b.number();
  return b.tensor() != nullptr && a.tensor()->is_same(*b.tensor());
}

std::vector<at::Tensor> tensors_among(std::initializer_list<const Parameter*> parameters) {
  std::vector<at::Tensor> tensors;
  for (const Parameter* parameter : parameters) {
    if (parameter->tensor() != nullptr) tensors.push_back(*parameter->tensor());
  }
  return tensors;
}

// With the offsets that send zeros to the centre: what is left to share after each class.
at::Tensor log_classes_after(const at::Tensor& sticks) {
  return at::arange(sticks.size(-1), 0, -1, sticks.options()).log();
}

at::Tensor log_simplex_from(const at::Tensor& x) {
  TORCH_CHECK(x.dim() > 0, "StickBreakingTransform: x must have at least 1 dimension");
  const at::Tensor logits = x - log_classes_after(x);
  return at::constant_pad_nd(at::log_sigmoid(logits), {0, 1}) +
         at::constant_pad_nd(at::log_sigmoid(-logits).cumsum(-1), {1, 0});
}

c10::DimVector with_last_moved(at::IntArrayRef shape, int64_t by) {
  require_shape(!shape.empty() && shape.back() + by >= 0, "StickBreakingTransform: the shape ",
                shape, " has no classes");
  return with_last(shape.slice(0, shape.size() - 1), shape.back() + by);
}

}  // namespace

c10::DimVector Transform::forward_shape(at::IntArrayRef shape) const {
  c10::DimVector all(shape);
  for (const at::Tensor& parameter : parameters()) {
    const std::optional<c10::DimVector> both = broadcast(all, parameter.sizes());
    TORCH_CHECK(both, name(), ": a parameter of shape ", parameter.sizes(),
                " does not broadcast against ", at::IntArrayRef(all));
    all = *both;
  }
  return all;
}

void Transform::lacks_jacobian() const {
  TORCH_CHECK_NOT_IMPLEMENTED(false, name(), ": it is not one-to-one, so it gives no density; ",
                              "apply it to a distribution's draws instead");
}

bool internal::all_equal(const std::vector<AnyTransform>& a, const std::vector<AnyTransform>& b) {
  return std::ranges::equal(
      a, b, [](const AnyTransform& x, const AnyTransform& y) { return x->equals(*y); });
}

at::Tensor Transform::increases(const at::Tensor& like) const {
  return at::scalar_tensor(true, at::device(like.device()).dtype(at::kBool));
}

AffineTransform::AffineTransform(const Parameter& loc, const Parameter& scale, int64_t event_dim)
    : loc_(transform_parameter("AffineTransform", "loc", loc, /*may_be_zero=*/true)),
      scale_(transform_parameter("AffineTransform", "scale", scale, /*may_be_zero=*/false)),
      event_dim_(event_dim) {
  TORCH_CHECK(event_dim >= 0, "AffineTransform: event_dim must not be negative, but is ",
              event_dim);
}

at::Tensor AffineTransform::operator()(const at::Tensor& x) const {
  return beside(loc_, x) + beside(scale_, x) * x;
}

at::Tensor AffineTransform::inverse(const at::Tensor& y) const {
  return (y - beside(loc_, y)) / beside(scale_, y);
}

at::Tensor AffineTransform::log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const {
  const IgnoreJumps trusted;
  return sum_last(beside(scale_, x).to(y.dtype()).abs().log().expand(forward_shape(x.sizes())),
                  event_dim_);
}

std::vector<at::Tensor> AffineTransform::parameters() const {
  return tensors_among({&loc_, &scale_});
}

bool AffineTransform::equals(const Transform& other) const {
  if (!both<AffineTransform>(other)) return false;
  const auto& affine = static_cast<const AffineTransform&>(other);
  return same_parameter(loc_, affine.loc_) && same_parameter(scale_, affine.scale_);
}

at::Tensor AffineTransform::increases(const at::Tensor& like) const {
  const IgnoreJumps trusted;
  return beside(scale_, like) > 0;
}

PowerTransform::PowerTransform(const Parameter& exponent)
    : exponent_(
          transform_parameter("PowerTransform", "exponent", exponent, /*may_be_zero=*/false)) {}

at::Tensor PowerTransform::operator()(const at::Tensor& x) const {
  validate("PowerTransform", "x", x, {0, kInf, true, true, false, "not be negative"});
  return moved_into(x.pow(beside(exponent_, x)), kPositive);
}

at::Tensor PowerTransform::inverse(const at::Tensor& y) const {
  return y.pow(beside(exponent_, y).reciprocal());
}

at::Tensor PowerTransform::log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const {
  const IgnoreJumps trusted;
  const at::Tensor exponent = beside(exponent_, x).to(y.dtype());
  return exponent.abs().log() + weigh(exponent - 1, log_of(x));
}

std::vector<at::Tensor> PowerTransform::parameters() const { return tensors_among({&exponent_}); }

bool PowerTransform::equals(const Transform& other) const {
  return both<PowerTransform>(other) &&
         same_parameter(exponent_, static_cast<const PowerTransform&>(other).exponent_);
}

at::Tensor PowerTransform::increases(const at::Tensor& like) const {
  const IgnoreJumps trusted;
  return beside(exponent_, like) > 0;
}

at::Tensor ExpTransform::operator()(const at::Tensor& x) const {
  return moved_into(exp_or_infinity(x.is_floating_point() ? x : x * 1.0), kPositive);
}

at::Tensor SoftplusTransform::operator()(const at::Tensor& x) const {
  return moved_into(log1p_exp(x), kPositive);
}

at::Tensor SoftplusTransform::inverse(const at::Tensor& y) const { return y + log1m_exp(-y); }

at::Tensor SoftplusTransform::log_abs_det_jacobian(const at::Tensor& x,
                                                   const at::Tensor& /*y*/) const {
  return at::log_sigmoid(x);
}

at::Tensor SigmoidTransform::operator()(const at::Tensor& x) const {
  return moved_into(x.sigmoid(), kOpenUnit);
}

at::Tensor SigmoidTransform::log_abs_det_jacobian(const at::Tensor& x,
                                                  const at::Tensor& /*y*/) const {
  return at::log_sigmoid(x) + at::log_sigmoid(-x);
}

at::Tensor TanhTransform::operator()(const at::Tensor& x) const {
  const IgnoreJumps trusted;
  const at::Tensor y = x.tanh();
  const double most = 1 - epsilon_of(y.scalar_type()) / 2;
  return y.clamp(-most, most);
}

// tanh(x) is 2 sigmoid(2 x) - 1.
at::Tensor TanhTransform::log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const {
  return SigmoidTransform().log_abs_det_jacobian(2 * x, y) + 2 * kLog2;
}

at::Tensor StickBreakingTransform::operator()(const at::Tensor& x) const {
  return moved_into(log_simplex_from(x).exp(), kPositive);
}

// What is left of the stick is added up from its far end, where 1 - cumsum would cancel.
at::Tensor StickBreakingTransform::inverse(const at::Tensor& y) const {
  const at::Tensor taken = y.slice(-1, 0, inverse_shape(y.sizes()).back());
  return taken.log() - y.slice(-1, 1).flip(-1).cumsum(-1).flip(-1).log() + log_classes_after(taken);
}

at::Tensor StickBreakingTransform::log_abs_det_jacobian(const at::Tensor& x,
                                                        const at::Tensor& /*y*/) const {
  return log_simplex_from(x).sum(-1);
}

c10::DimVector StickBreakingTransform::forward_shape(at::IntArrayRef shape) const {
  return with_last_moved(shape, 1);
}

c10::DimVector StickBreakingTransform::inverse_shape(at::IntArrayRef shape) const {
  return with_last_moved(shape, -1);
}

at::Tensor StickBreakingTransform::in_range(const at::Tensor& y) const {
  return (y > 0).all(-1) & ((wide(y).sum(-1) - 1).abs() <= simplex_slack(y));
}

c10::DimVector SoftmaxTransform::forward_shape(at::IntArrayRef shape) const {
  require_shape(!shape.empty(), name(), ": the shape must have at least 1 dimension");
  return c10::DimVector(shape);
}

ComposeTransform::ComposeTransform(const std::vector<AnyTransform>& parts) {
  for (const AnyTransform& part : parts) {
    const auto* nested = dynamic_cast<const ComposeTransform*>(&*part);
    if (nested == nullptr) parts_.push_back(part);
    if (nested != nullptr)
      parts_.insert(parts_.end(), nested->parts_.begin(), nested->parts_.end());
  }
}

at::Tensor ComposeTransform::operator()(const at::Tensor& x) const {
  at::Tensor y = x;
  for (const AnyTransform& part : parts_) y = (*part)(y);
  return y;
}

at::Tensor ComposeTransform::inverse(const at::Tensor& y) const {
  at::Tensor x = y;
  for (const AnyTransform& part : std::views::reverse(parts_)) x = part->inverse(x);
  return x;
}

at::Tensor ComposeTransform::log_abs_det_jacobian(const at::Tensor& x,
                                                  const at::Tensor& /*y*/) const {
  at::Tensor total = sum_last(x.new_zeros(x.sizes()), event_dim());
  at::Tensor before = x;
  for (int64_t dims = event_dim(); const AnyTransform& part : parts_) {
    const at::Tensor after = (*part)(before);
    total = total + sum_last(part->log_abs_det_jacobian(before, after), dims - part->event_dim());
    dims += growth_of(*part);
    before = after;
  }
  return total;
}

std::vector<at::Tensor> ComposeTransform::parameters() const {
  std::vector<at::Tensor> all;
  for (const AnyTransform& part : parts_)
    std::ranges::copy(part->parameters(), std::back_inserter(all));
  return all;
}

int64_t ComposeTransform::event_dim() const {
  int64_t dims = 0;
  for (const AnyTransform& part : std::views::reverse(parts_))
    dims = std::max(dims - growth_of(*part), part->event_dim());
  return dims;
}

int64_t ComposeTransform::image_event_dim() const {
  int64_t dims = event_dim();
  for (const AnyTransform& part : parts_) dims += growth_of(*part);
  return dims;
}

bool ComposeTransform::equals(const Transform& other) const {
  return both<ComposeTransform>(other) &&
         all_equal(parts_, static_cast<const ComposeTransform&>(other).parts_);
}

c10::DimVector ComposeTransform::forward_shape(at::IntArrayRef shape) const {
  c10::DimVector result(shape);
  for (const AnyTransform& part : parts_) result = part->forward_shape(result);
  return result;
}

c10::DimVector ComposeTransform::inverse_shape(at::IntArrayRef shape) const {
  c10::DimVector result(shape);
  for (const AnyTransform& part : std::views::reverse(parts_)) result = part->inverse_shape(result);
  return result;
}

bool ComposeTransform::is_onto() const {
  return std::ranges::all_of(parts_, [](const AnyTransform& part) { return part->is_onto(); });
}

at::Tensor ComposeTransform::increases(const at::Tensor& like) const {
  at::Tensor rising = Transform::increases(like);
  for (const AnyTransform& part : parts_) rising = rising == part->increases(like);
  return rising;
}

}  // namespace aleator
