#include "aleator/wrapper/tracked/tracked.h"

#include <c10/core/WrapDimMinimal.h>

#include <numeric>

#include "aleator/dispatch/step.h"
#include "aleator/wrapper/tracked/lines.h"
#include "aleator/wrapper/tracked/stacking.h"

namespace aleator {
namespace {

using internal::PlateSet;
using internal::Step;

PlateSet as_set(c10::ArrayRef<Plate> plates, PlateSet set, std::string_view operation) {
  for (const Plate& plate : plates) {
    TORCH_CHECK(!set.contains(plate), operation, ": the plate ", plate,
                " would be there twice; use another plate for the second dimension");
    set.add(plate, operation);
  }
  return set;
}

// The permutation that takes dimensions in the order of `set` to the order of `wanted`.
c10::DimVector order_of(c10::ArrayRef<Plate> wanted, const PlateSet& set, int64_t dims) {
  c10::DimVector order(dims);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 0; i < wanted.size(); ++i) order[i] = set.position(wanted[i]);
  return order;
}

at::Tensor hide(const at::Tensor& t, c10::ArrayRef<Plate> plates, std::string_view operation) {
  for (size_t i = 0; i < plates.size(); ++i) {
    const auto dim = static_cast<int64_t>(i);
    TORCH_CHECK(dim < t.dim() && t.size(dim) == plates[i].size(), operation, ": the plate ",
                plates[i], " does not fit a tensor whose dimensions to hide start with ", t.sizes(),
                "; make the plate with that dimension's size");
  }
  const PlateSet& own = internal::plates_of(t);
  PlateSet all = as_set(plates, own, operation);
  std::vector<Plate> present(own.begin(), own.end());
  present.insert(present.end(), plates.begin(), plates.end());
  const at::Tensor& stacked = internal::stacked_of(t);
  at::Tensor sorted = internal::unpermute(stacked, order_of(present, all, stacked.dim()));
  at::Tensor hidden = internal::alias_result(std::move(sorted), all, internal::dependence_of(t), t);
  if (internal::Tracked::of(t) != nullptr) {
    for (const Plate& plate : plates) internal::Tracked::of(hidden)->note_hidden(plate);
  }
  return hidden;
}

int64_t checked_dim(const at::Tensor& t, int64_t dim) {
  internal::check_readable(t, "independent");
  TORCH_CHECK(dim >= -t.dim() && dim < t.dim(), "independent: dim ", dim,
              " is not a dimension of a tensor of shape ", t.sizes());
  return c10::maybe_wrap_dim(dim, t.dim());
}

}  // namespace

at::Tensor wrap(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  internal::check_readable(t, "wrap");
  Step step("aleator::wrap", t);
  return step.returns(hide(t, plates, "wrap"));
}

at::Tensor unwrap(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  internal::check_readable(t, "unwrap");
  Step step("aleator::unwrap", t);
  const PlateSet all = as_set(plates, {}, "unwrap");
  const at::Tensor followed = internal::follow(t, all);
  for (const Plate& plate : internal::plates_of(followed)) {
    TORCH_CHECK(all.contains(plate), "unwrap: the tensor's plate ", plate,
                " is not among the plates given; list it, or reduce it first with mean or sum");
  }
  const at::Tensor stacked = internal::spread(followed, all);
  const c10::DimVector order = order_of(plates, all, stacked.dim());
  return step.returns(std::ranges::is_sorted(order) ? stacked : stacked.permute(order));
}

at::Tensor unwrap(const at::Tensor& t) {
  internal::check_readable(t, "unwrap");
  return Step("aleator::unwrap", t).returns(internal::stacked_of(t));
}

at::Tensor independent(const at::Tensor& t, int64_t dim, const Plate& plate) {
  dim = checked_dim(t, dim);
  Step step("aleator::independent", [&] { return Step::Arguments{{"t", t}, {"dim", dim}}; });
  return step.returns(hide(dim == 0 ? t : t.movedim(dim, 0), plate, "independent"));
}

at::Tensor independent(const at::Tensor& t, int64_t dim, const std::string& name) {
  const Plate plate(name, t.size(checked_dim(t, dim)));
  internal::state_of(plate).anonymous = true;
  return independent(t, dim, plate);
}

at::Tensor tag(const at::Tensor& t, std::string label) {
  internal::check_readable(t, "tag");
  Step step("aleator::tag", [&] { return Step::Arguments{{"t", t}, {"label", label}}; });
  internal::Dependence dependence(std::move(label));
  dependence.add(internal::dependence_of(t));
  return step.returns(internal::alias_result(internal::stacked_of(t), internal::plates_of(t),
                                             std::move(dependence), t));
}

std::vector<std::string> tags(const at::Tensor& t) {
  internal::check_readable(t, "tags");
  return internal::labels_of(internal::dependence_of(t).sources());
}

std::vector<Plate> plates(const at::Tensor& t) {
  internal::check_readable(t, "plates");
  const PlateSet& own = internal::plates_of(t);
  return {own.begin(), own.end()};
}

}  // namespace aleator
