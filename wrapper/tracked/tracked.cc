#include "aleator/wrapper/tracked/tracked.h"

#include <c10/core/WrapDimMinimal.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator {
namespace {

using internal::FunctionScope;
using internal::PlateSet;

int64_t checked_dim(const at::Tensor& t, int64_t dim) {
  internal::check_readable(t, "independent");
  TORCH_CHECK(dim >= -t.dim() && dim < t.dim(), "independent: dim ", dim,
              " is not a dimension of a tensor of shape ", t.sizes());
  return c10::maybe_wrap_dim(dim, t.dim());
}

}  // namespace

at::Tensor wrap(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  internal::check_readable(t, "wrap");
  FunctionScope scope("aleator::wrap", t);
  return scope.returns(internal::hide_dims(t, plates, "wrap"));
}

at::Tensor unwrap(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  internal::check_readable(t, "unwrap");
  FunctionScope scope("aleator::unwrap", t);
  const PlateSet all = PlateSet().with_new(plates, "unwrap");
  const at::Tensor followed = internal::follow(t, all);
  for (const Plate& plate : internal::plates_of(followed)) {
    TORCH_CHECK(all.contains(plate), "unwrap: the tensor's plate ", plate,
                " is not among the plates given; list it, or reduce it first with mean or sum");
  }
  const at::Tensor physical = internal::spread(followed, all);
  const c10::DimVector order = internal::order_of(plates, all, physical.dim());
  return scope.returns(std::ranges::is_sorted(order) ? physical : physical.permute(order));
}

at::Tensor unwrap(const at::Tensor& t) {
  internal::check_readable(t, "unwrap");
  return FunctionScope("aleator::unwrap", t).returns(internal::physical_of(t));
}

at::Tensor independent(const at::Tensor& t, int64_t dim, const Plate& plate) {
  dim = checked_dim(t, dim);
  FunctionScope scope("aleator::independent",
                      [&] { return FunctionScope::Arguments{{"t", t}, {"dim", dim}}; });
  return scope.returns(internal::hide_dims(dim == 0 ? t : t.movedim(dim, 0), plate, "independent"));
}

at::Tensor independent(const at::Tensor& t, int64_t dim, const std::string& name) {
  const Plate plate(name, t.size(checked_dim(t, dim)));
  internal::state_of(plate).anonymous = true;
  return independent(t, dim, plate);
}

at::Tensor tag(const at::Tensor& t, std::string label) {
  internal::check_readable(t, "tag");
  FunctionScope scope("aleator::tag",
                      [&] { return FunctionScope::Arguments{{"t", t}, {"label", label}}; });
  internal::Dependence dependence(internal::make_source(std::move(label)));
  dependence.add(internal::dependence_of(t));
  return scope.returns(internal::alias_result(internal::physical_of(t), internal::plates_of(t),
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
