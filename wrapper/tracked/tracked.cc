#include "aleator/wrapper/tracked/tracked.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/WrapDimMinimal.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
#include "aleator/wrapper/tracked/interface/tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/layout.h"

namespace aleator {

using namespace internal;

namespace {

int64_t checked_dim(const at::Tensor& t, int64_t dim) {
  check_readable(t, "independent");
  TORCH_CHECK(dim >= -t.dim() && dim < t.dim(), "independent: dim ", dim,
              " is not a dimension of a tensor of shape ", t.sizes(), plate_table({{"t", t}}));
  return c10::maybe_wrap_dim(dim, t.dim());
}

at::Tensor exported(const at::Tensor& t, at::Tensor plain) {
  const TensorLock lock(t);
  dependence_of(t).report_export();
  return plain;
}

}  // namespace

at::Tensor wrap(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  const TensorLock lock(t);
  check_readable(t, "wrap");
  FunctionScope scope("aleator::wrap", t);
  Dependence doubts;
  for (const Plate& plate : dependence_of(t).has_owner() ? c10::ArrayRef<Plate>() : plates) {
    if (const auto owner = state_of(plate).owner.lock()) doubts.doubt(owner->exported());
  }
  return scope.returns(hide_dims(t, plates, "wrap", std::move(doubts)));
}

at::Tensor internal::peek(const at::Tensor& t, std::optional<c10::ArrayRef<Plate>> plates) {
  const TensorLock lock(t);
  TORCH_CHECK(t.defined(), "unwrap: the tensor is undefined");
  // A transform may hand back its own wrapper, which is as plain as a tensor gets inside it.
  if (plates || Wrapper::of(t) != nullptr) check_readable(t, "unwrap");
  FunctionScope scope("aleator::unwrap", t);
  if (!plates) return scope.returns(physical_of(t));
  const PlateSet all = PlateSet().with_new(*plates, "unwrap");
  const at::Tensor followed = follow(t, all);
  for (const Plate& plate : plates_of(followed)) {
    TORCH_CHECK(all.contains(plate), "unwrap: the tensor's plate ", plate,
                " is not among the plates given; list it, or reduce it first with mean or sum",
                plate_table({{"t", t}}));
  }
  const at::Tensor physical = spread(followed, all);
  const c10::DimVector order = order_of(*plates, all, physical.dim());
  return scope.returns(std::ranges::is_sorted(order) ? physical : physical.permute(order));
}

at::Tensor unwrap(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  return exported(t, peek(t, plates));
}

at::Tensor unwrap(const at::Tensor& t) { return exported(t, peek(t)); }

at::Tensor independent(const at::Tensor& t, int64_t dim, const Plate& plate) {
  const TensorLock lock(t);
  dim = checked_dim(t, dim);

  FunctionScope scope("aleator::independent",
                      [&] { return FunctionScope::Arguments{{"t", t}, {"dim", dim}}; });
  return scope.returns(hide_dims(dim == 0 ? t : t.movedim(dim, 0), plate, "independent"));
}

at::Tensor independent(const at::Tensor& t, int64_t dim, const std::string& name) {
  return independent(
      t, dim,
      Plate(PlateSpec{.name = name, .size = t.size(checked_dim(t, dim)), .anonymous = true}));
}

at::Tensor reveal(const at::Tensor& t, const Plate& plate, int64_t dim) {
  const TensorLock lock(t);
  check_readable(t, "reveal");
  TORCH_CHECK(dim >= -t.dim() - 1 && dim <= t.dim(), "reveal: dim must lie between ", -t.dim() - 1,
              " and ", t.dim(), ", but is ", dim, plate_table({{"t", t}}));
  FunctionScope scope("aleator::reveal", [&] {
    return FunctionScope::Arguments{{"t", t}, {"plate", plate.name()}, {"dim", dim}};
  });
  const at::Tensor first =
      revealed(follow(t, PlateSet().with_new(plate, "reveal")), plate, "reveal");
  const PlateSet& rest = plates_of(first);
  Dependence dependence = dependence_of(t);
  dependence.mix(plate);
  const at::Tensor moved =
      physical_of(first).movedim(rest.size(), dim < 0 ? dim : rest.size() + dim);
  return scope.returns(
      make_tracked(moved.clone(at::MemoryFormat::Contiguous), rest, std::move(dependence)));
}

at::Tensor tag(const at::Tensor& t, std::string label) {
  const TensorLock lock(t);
  check_readable(t, "tag");
  FunctionScope scope("aleator::tag",
                      [&] { return FunctionScope::Arguments{{"t", t}, {"label", label}}; });
  Dependence dependence(make_source(std::move(label)));
  dependence.add(dependence_of(t));
  return scope.returns(alias_result(physical_of(t), plates_of(t), std::move(dependence), t));
}

at::Tensor depends_on(const at::Tensor& t, c10::ArrayRef<at::Tensor> values) {
  std::vector<at::Tensor> all = values.vec();
  all.push_back(t);
  const TensorLock lock(all);
  for (const at::Tensor& one : all) check_readable(one, "depends_on");
  FunctionScope scope("aleator::depends_on",
                      [&] { return FunctionScope::Arguments{{"t", t}, {"values", values.vec()}}; });
  const PlateSet& own = plates_of(t);
  // The user has now said where `t` came from.
  Dependence dependence = dependence_of(t);
  dependence.dispel(without_tags(dependence.doubts()));
  for (const at::Tensor& value : values) {
    Dependence more = dependence_of(value);
    for (const Plate& plate : plates_of(value)) {
      const Plate* relative = own.relative(plate);
      const bool has_followed = relative != nullptr && relative->id() > plate.id();
      if (!own.contains(plate) && !has_followed) more.mix(plate);
    }
    if (!t.requires_grad() && at::GradMode::is_enabled())
      pass_black_box("depends_on", value, t, more);
    dependence.add(more);
  }
  return scope.returns(alias_result(physical_of(t), own, std::move(dependence), t));
}

std::vector<std::string> tags(const at::Tensor& t) {
  const TensorLock lock(t);
  check_readable(t, "tags");
  return labels_of(dependence_of(t).sources());
}

std::vector<Plate> plates(const at::Tensor& t) {
  const TensorLock lock(t);
  check_readable(t, "plates");
  const PlateSet& own = plates_of(t);
  return {own.begin(), own.end()};
}

}  // namespace aleator
