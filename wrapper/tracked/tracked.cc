#include "aleator/wrapper/tracked/tracked.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/WrapDimMinimal.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/plate_table.h"

namespace aleator {
namespace {

using internal::FunctionScope;
using internal::PlateSet;

int64_t checked_dim(const at::Tensor& t, int64_t dim) {
  internal::check_readable(t, "independent");
  TORCH_CHECK(dim >= -t.dim() && dim < t.dim(), "independent: dim ", dim,
              " is not a dimension of a tensor of shape ", t.sizes(),
              internal::plate_table({{"t", t}}));
  return c10::maybe_wrap_dim(dim, t.dim());
}

at::Tensor exported(const at::Tensor& t, at::Tensor plain) {
  const internal::TensorLock lock(t);
  internal::dependence_of(t).report_export();
  return plain;
}

}  // namespace

at::Tensor wrap(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  const internal::TensorLock lock(t);
  internal::check_readable(t, "wrap");
  FunctionScope scope("aleator::wrap", t);
  internal::Dependence doubts;
  if (!plates.empty() && !internal::dependence_of(t).has_owner()) {
    const std::shared_ptr<internal::SourceOwner> owner = internal::SourceOwner::newest().lock();
    if (owner) doubts.doubt(owner->exported_on(plates));
  }
  return scope.returns(internal::hide_dims(t, plates, "wrap", std::move(doubts)));
}

at::Tensor internal::peek(const at::Tensor& t, std::optional<c10::ArrayRef<Plate>> plates) {
  const TensorLock lock(t);
  TORCH_CHECK(t.defined(), "unwrap: the tensor is undefined");
  // A transform may hand back its own wrapper, which is as plain as a tensor gets inside it.
  if (plates || Wrapper::of(t) != nullptr) check_readable(t, "unwrap");
  FunctionScope scope("aleator::unwrap", t);
  if (!plates) return scope.returns(physical_of(t));
  const PlateSet all = PlateSet().with_new(*plates, "unwrap");
  const at::Tensor followed = internal::follow(t, all);
  for (const Plate& plate : internal::plates_of(followed)) {
    TORCH_CHECK(all.contains(plate), "unwrap: the tensor's plate ", plate,
                " is not among the plates given; list it, or reduce it first with mean or sum",
                internal::plate_table({{"t", t}}));
  }
  const at::Tensor physical = internal::spread(followed, all);
  const c10::DimVector order = internal::order_of(*plates, all, physical.dim());
  return scope.returns(std::ranges::is_sorted(order) ? physical : physical.permute(order));
}

at::Tensor unwrap(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  return exported(t, internal::peek(t, plates));
}

at::Tensor unwrap(const at::Tensor& t) { return exported(t, internal::peek(t)); }

at::Tensor independent(const at::Tensor& t, int64_t dim, const Plate& plate) {
  const internal::TensorLock lock(t);
  dim = checked_dim(t, dim);
  internal::state_of(plate).of_data = true;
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
  const internal::TensorLock lock(t);
  internal::check_readable(t, "tag");
  FunctionScope scope("aleator::tag",
                      [&] { return FunctionScope::Arguments{{"t", t}, {"label", label}}; });
  internal::Dependence dependence(internal::make_source(std::move(label)));
  dependence.add(internal::dependence_of(t));
  return scope.returns(internal::alias_result(internal::physical_of(t), internal::plates_of(t),
                                              std::move(dependence), t));
}

at::Tensor depends_on(const at::Tensor& t, c10::ArrayRef<at::Tensor> values) {
  std::vector<at::Tensor> all = values.vec();
  all.push_back(t);
  const internal::TensorLock lock(all);
  for (const at::Tensor& one : all) internal::check_readable(one, "depends_on");
  FunctionScope scope("aleator::depends_on",
                      [&] { return FunctionScope::Arguments{{"t", t}, {"values", values.vec()}}; });
  const PlateSet& own = internal::plates_of(t);
  // The user has now said where `t` came from.
  internal::Dependence dependence = internal::dependence_of(t);
  dependence.dispel(internal::without_tags(dependence.doubts()));
  for (const at::Tensor& value : values) {
    internal::Dependence more = internal::dependence_of(value);
    for (const Plate& plate : internal::plates_of(value)) {
      const Plate* relative = own.relative(plate);
      const bool has_followed = relative != nullptr && relative->id() > plate.id();
      if (!own.contains(plate) && !has_followed) more.mix(plate);
    }
    if (!t.requires_grad() && at::GradMode::is_enabled()) more.paths().cut_all();
    dependence.add(more);
  }
  return scope.returns(
      internal::alias_result(internal::physical_of(t), own, std::move(dependence), t));
}

std::vector<std::string> tags(const at::Tensor& t) {
  const internal::TensorLock lock(t);
  internal::check_readable(t, "tags");
  return internal::labels_of(internal::dependence_of(t).sources());
}

std::vector<Plate> plates(const at::Tensor& t) {
  const internal::TensorLock lock(t);
  internal::check_readable(t, "plates");
  const PlateSet& own = internal::plates_of(t);
  return {own.begin(), own.end()};
}

}  // namespace aleator
