#include "aleator/wrapper/tracked/internal/call/indexing.h"

namespace aleator::internal {
namespace {

bool is_mask(const at::Tensor& index) {
  return index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
}

bool is_scalar(const at::Tensor& index) {
  return index.dim() == 0 && !is_mask(index) && Tracked::of(index) != nullptr;
}

bool all_scalar(const PlatedCall& call) {
  return std::ranges::all_of(tensors_in(call.arguments()[1]), is_scalar);
}

// Where the result's new dimensions go depends on whether the indices are adjacent, and scalars
// must not count. Moved next to the first other index, they do not. Returns false if they already
// are.
bool move_scalars(Values& arguments) {
  struct Slot {
    c10::IValue index;
    c10::DimVector dims;
    bool scalar = false;
  };
  const at::Tensor& self = arguments[0].toTensor();
  std::vector<Slot> slots;
  int64_t dim = 0;
  for (const c10::IValue& index : arguments[1].toListRef()) {
    const bool given = index.isTensor() && index.toTensor().defined();
    Slot& slot = slots.emplace_back(given ? index : c10::IValue());
    slot.scalar = given && is_scalar(index.toTensor());
    const int64_t covered = given && is_mask(index.toTensor()) ? index.toTensor().dim() : 1;
    for (int64_t i = 0; i < covered; ++i) slot.dims.push_back(dim++);
  }
  const auto first = std::ranges::find_if(
      slots, [](const Slot& slot) { return !slot.index.isNone() && !slot.scalar; });
  if (first == slots.end() || dim > self.dim()) return false;
  std::stable_partition(slots.begin(), first, [](const Slot& slot) { return !slot.scalar; });
  std::stable_partition(first, slots.end(), [](const Slot& slot) { return slot.scalar; });

  c10::DimVector order;
  c10::impl::GenericList indices(arguments[1].toList().elementType());
  for (const Slot& slot : slots) {
    order.append(slot.dims);
    indices.push_back(slot.index);
  }
  if (std::ranges::is_sorted(order)) return false;
  while (dim < self.dim()) order.push_back(dim++);
  arguments[0] = self.permute(order);
  arguments[1] = indices;
  return true;
}

// `x[mask] = v` selects a different number of elements in each sample. But where `v` does not tell
// them apart, it is `where`. Returns false otherwise.
bool assign_by_where(const PlatedCall& call) {
  const c10::ArrayRef<c10::IValue> indices = call.arguments()[1].toListRef();
  const std::vector<at::Tensor> given = tensors_in(indices);
  if (given.size() != 1 || given[0].scalar_type() != at::kBool || plates_of(given[0]).empty() ||
      tensors_in(indices.back()).empty() || call.arguments()[3].toBool()) {
    return false;
  }
  const at::Tensor& self = call.tensor(0);
  const at::Tensor& mask = given[0];
  const at::Tensor& value = call.tensor(2);
  const int64_t first = std::ssize(indices) - 1;
  const int64_t after = self.dim() - first - mask.dim();
  if (after < 0 || self.sizes().slice(first, mask.dim()) != mask.sizes() || value.dim() > after ||
      value.dtype() != self.dtype() || Tracked::of(self) == nullptr) {
    return false;
  }
  c10::DimVector sizes(mask.sizes());
  sizes.append(after, 1);
  self.copy_(value.where(mask.reshape(sizes).clone(), self));
  return true;
}

}  // namespace

std::optional<Values> with_scalars_copied(const Call& call) {
  if (call.name() != "aten::index" && call.name() != "aten::index_put_") return std::nullopt;
  if (std::ranges::none_of(tensors_in(call.arguments()[1]), is_scalar)) return std::nullopt;
  Values arguments = call.arguments().vec();
  arguments[1] = map_tensors(arguments[1], [](const at::Tensor& index) {
    return is_scalar(index)
               ? make_tracked(physical_of(index).clone(), plates_of(index), dependence_of(index))
               : index;
  })[0];
  return arguments;
}

std::optional<Values> run_as_select(const PlatedCall& call) {
  const bool assigns = call.name() == "aten::index_put_";
  if (!assigns && call.name() != "aten::index") return std::nullopt;
  if (assigns && assign_by_where(call)) return Values{call.tensor(0)};
  Values arguments = call.arguments().vec();
  // Assigning to a selection is `copy_`, which casts.
  if (assigns && call.tensor(2).dtype() != call.tensor(0).dtype() && all_scalar(call)) {
    arguments[2] = call.tensor(2).to(call.tensor(0).scalar_type());
  } else if (!move_scalars(arguments)) {
    return std::nullopt;
  }
  Values results = call.run(std::move(arguments));
  return assigns ? Values{call.tensor(0)} : std::move(results);
}

bool selects_view(const PlatedCall& call) {
  return call.name() == "aten::index" && !call.schema().is_mutable() && all_scalar(call);
}

}  // namespace aleator::internal
