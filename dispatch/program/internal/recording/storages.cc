#include "aleator/dispatch/program/internal/recording/storages.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator::internal {
namespace {

int64_t capacity_of(const at::Tensor& tensor) {
  return static_cast<int64_t>(tensor.storage().nbytes()) / tensor.element_size();
}

at::Tensor all_of_storage(const at::Tensor& tensor) {
  return tensor_on(tensor.storage(), tensor.scalar_type(), capacity_of(tensor), 1, 0);
}

Operand sizes_operand(at::IntArrayRef sizes) { return {.literal = sizes}; }

}  // namespace

void Storages::note_break(std::string reason, bool may_be_one_off) {
  if (!graph_break_) graph_break_ = {std::move(reason), may_be_one_off};
}

// The recording's small, lasting allocations land in the holes that freed tensors leave, so glibc
// cannot use those for the next tensor, and its heap grows to several times what is in use.
void Storages::trim_heap(size_t bytes_made) {
  constexpr size_t kLeast = size_t{4} << 20;
  bytes_made_ += bytes_made;
  if (bytes_made_ < next_trim_ + kLeast) return;
  next_trim_ = bytes_made_ + bytes_made_ / 64;
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

bool Storages::knows(const at::Tensor& tensor) {
  return places_.find(memory_of(tensor)) != nullptr;
}

bool Storages::is_blank(const at::Tensor& tensor) {
  const Memory* found = knows(tensor) ? &memory(tensor) : nullptr;
  return found != nullptr && found->placeholder && found->is_new && !found->first_use;
}

Storages::Memory& Storages::add(const at::Tensor& tensor, Slot slot) {
  slot.memory = std::ssize(code_->slots);
  places_.at(memory_of(tensor), memories_.size());
  if (tensor.is_cpu()) trim_heap(tensor.storage().nbytes());
  code_->slots.push_back(std::move(slot));
  return memories_.emplace_back(
      Memory{tensor.storage().getWeakStorageImpl(), code_->slots.back().memory});
}

Storages::Memory& Storages::memory(const at::Tensor& tensor) {
  if (const size_t* place = places_.find(memory_of(tensor))) return memories_[*place];
  Memory& made =
      add(tensor, {{capacity_of(tensor)}, {1}, tensor.scalar_type(), 0, tensor.device()});
  made.placeholder = code_->instructions.size();
  code_->instructions.push_back({.op = {"", ""}});
  return made;
}

void Storages::touch(const at::Tensor& tensor, Use use, std::string_view user) {
  Memory& found = memory(tensor);
  if (use != Use::kForm && found.checksum) {
    if (use == Use::kRead && *found.checksum != checksum_of(tensor.storage()))
      note_break(kWritesThroughPointer);
    found.checksum.reset();
  }
  if (!found.placeholder) return;
  if (!found.is_new && holders_.insert(tensor.unsafeGetTensorImpl()).second)
    found.holders.emplace_back(tensor);
  if (found.first_use || use == Use::kForm || tensor.storage().nbytes() == 0) {
    // As for an empty `out`, which the call will resize.
    if (!found.first_use && use == Use::kOverwrite) found.first_use = use;
    return;
  }
  found.first_use = use;
  found.first_user = user;
  // torch makes a tensor of one number without an operator.
  if (use == Use::kRead && capacity_of(tensor) == 1 && !found.snapshot.defined() &&
      tensor.dim() == 0 && tensor.storage().resizable()) {
    found.snapshot = all_of_storage(tensor).clone();
  }
}

void Storages::note_new(const at::Tensor& tensor, bool filled) {
  Memory& found = memory(tensor);
  if (!found.placeholder) return;
  found.is_new = true;
  if (found.first_use) return seal(tensor);
  if (!filled) return;
  found.snapshot = all_of_storage(tensor).clone();
  found.first_use = Use::kRead;
  found.varies = false;
  seal(tensor);
}

int64_t Storages::add_result(const at::Tensor& tensor, bool varies) {
  Memory& made = add(tensor, {c10::DimVector(tensor.sizes()), c10::DimVector(tensor.strides()),
                              tensor.scalar_type(), 0, tensor.device()});
  made.is_new = true;
  made.varies = varies;
  seal(tensor);
  return made.first_slot;
}

void Storages::seal(const at::Tensor& tensor) {
  Memory& found = memory(tensor);
  // A loop that fills a large tensor part by part must stay linear.
  if (found.is_new && 4 * tensor.numel() >= capacity_of(tensor))
    found.checksum = checksum_of(tensor.storage());
}

void Storages::note_write(const at::Tensor& tensor, bool varies) {
  Memory& found = memory(tensor);
  const bool is_first =
      !std::exchange(found.is_written, true) && found.first_use == Use::kOverwrite;
  const bool is_whole =
      tensor.is_non_overlapping_and_dense() && tensor.numel() == capacity_of(tensor);
  found.varies = varies || (found.varies && !(is_first && is_whole));
}

int64_t Storages::slot_of(const at::Tensor& tensor) {
  const Memory& found = memory(tensor);
  Slot& first = code_->slots[found.first_slot];
  if (tensor.scalar_type() != first.dtype) note_break("it views a tensor as another dtype");
  if (found.placeholder) first.sizes = {std::max(first.sizes[0], capacity_of(tensor))};
  if (!found.placeholder && tensor.numel() > 0 &&
      tensor.storage_offset() + extent_of(tensor.sizes(), tensor.strides()) >
          extent_of(first.sizes, first.strides)) {
    note_break("it resizes a tensor that it has computed");
  }
  if (!found.placeholder && tensor.storage_offset() == 0 &&
      tensor.sizes() == at::IntArrayRef(first.sizes) &&
      tensor.strides() == at::IntArrayRef(first.strides)) {
    return found.first_slot;
  }
  std::vector<int64_t> key = {found.first_slot, tensor.storage_offset()};
  key.insert(key.end(), tensor.sizes().begin(), tensor.sizes().end());
  key.insert(key.end(), tensor.strides().begin(), tensor.strides().end());
  const auto [place, is_new] = views_.try_emplace(std::move(key), std::ssize(code_->slots));
  if (!is_new) return place->second;
  code_->slots.push_back({c10::DimVector(tensor.sizes()), c10::DimVector(tensor.strides()),
                          tensor.scalar_type(), found.first_slot, tensor.device()});
  code_->instructions.push_back({.op = {"aten::as_strided", ""},
                                 .arguments = {{.slot = found.first_slot},
                                               sizes_operand(tensor.sizes()),
                                               sizes_operand(tensor.strides()),
                                               {.literal = tensor.storage_offset()}},
                                 .results = {{.slot = place->second}}});
  return place->second;
}

bool Storages::any_kept() const {
  return std::ranges::any_of(
      memories_, [](const Memory& memory) { return memory.is_new && !memory.storage.expired(); });
}

void Storages::define(Memory& memory, std::vector<Outside>& outside) {
  const Slot slot = code_->slots[memory.first_slot];
  if (auto storage = memory.storage.lock(); storage && !memory.is_new) {
    code_->inputs.push_back(memory.first_slot);
    const at::Tensor whole =
        tensor_on(c10::Storage(std::move(storage)), slot.dtype, slot.sizes, 1, 0);
    std::erase_if(memory.holders, [](const Holder& holder) { return holder.tensor.expired(); });
    for (Holder& holder : memory.holders) {
      if (!holder.lies_in(whole.storage())) note_break(kChangesLayout, /*may_be_one_off=*/true);
      if (const auto tensor = holder.tensor.lock()) holder.requires_grad = tensor->requires_grad();
    }
    outside.emplace_back(whole, std::move(memory.holders), memory.is_written);
    return;
  }
  Instruction& made = code_->instructions[memory.placeholder.value_or(0)];
  made.results = {{.slot = memory.first_slot}};
  if (memory.snapshot.defined() && memory.snapshot.numel() == slot.sizes[0]) {
    const auto constant = std::ssize(code_->slots);
    code_->slots.push_back({slot.sizes, slot.strides, slot.dtype, constant, slot.device});
    code_->constants.push_back({constant, std::move(memory.snapshot)});
    made.op = {"aten::clone", ""};
    made.arguments = {{.slot = constant}, {}};
    return;
  }
  if (memory.first_use == Use::kRead) {
    note_break(c10::str(
        memory.first_user, " reads a ", tensor_text(slot.dtype, slot.sizes),
        " tensor that was filled without an operator, as from NumPy, by at::tensor or by a custom "
        "kernel, ",
        "or that the model then replaces; make that outside the model, and give it as an input"));
  }
  made.op = {"aten::empty", "memory_format"};
  made.arguments = {
      sizes_operand(slot.sizes), {.literal = slot.dtype}, {}, {.literal = slot.device}, {}, {}};
}

std::vector<Outside> Storages::finish() {
  if (any_kept()) {
    note_break(
        "it keeps a tensor that it made, as in an attribute or a list, which a replay would not "
        "update; write to an existing tensor with copy_ instead",
        /*may_be_one_off=*/true);
  }
  std::vector<Outside> outside;
  for (Memory& memory : memories_) {
    if (memory.placeholder) define(memory, outside);
  }
  std::erase_if(code_->instructions, [](const Instruction& call) { return call.op.name.empty(); });
  return outside;
}

}  // namespace aleator::internal
