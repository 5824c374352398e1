#include "aleator/dispatch/program/internal/native/memories.h"

#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal {
namespace {

// `view` lies in a dense storage with the shape of `value` and these strides. Returns the same
// elements of `value`, if they too are evenly spaced.
//
// A storage [3, 4] whose value is a row, strides [0, 1]. Its view [4, 3] with the strides [1, 4]
// gets [1, 0]; its view [12] gets nothing.
std::optional<View> seen_through(View view, const View& value, at::IntArrayRef strides) {
  struct Axis {
    int64_t size;
    int64_t stride;
    int64_t value_stride;
    int64_t reach = 0;
  };
  c10::SmallVector<Axis, 4> axes;
  for (const int64_t dim : memory_order(strides)) {
    Axis inner{value.sizes[dim], strides[dim], value.strides[dim]};
    if (inner.size == 1) continue;
    if (!axes.empty() && axes.back().value_stride == inner.value_stride * inner.size)
      inner.size *= axes.pop_back_val().size;
    axes.push_back(inner);
  }
  const int64_t start = std::exchange(view.offset, value.offset);
  for (Axis& axis : axes) {
    axis.reach = start / axis.stride % axis.size;
    view.offset += axis.reach * axis.value_stride;
  }
  for (int64_t dim = 0; dim < view.dim(); ++dim) {
    int64_t& stride = view.strides[dim];
    if (view.sizes[dim] == 1 || stride == 0) continue;
    auto* axis = std::ranges::find_if(axes, [&](const Axis& one) { return one.stride <= stride; });
    if (axis == axes.end() || stride % axis->stride != 0) return std::nullopt;
    axis->reach += (view.sizes[dim] - 1) * (stride / axis->stride);
    if (axis->reach >= axis->size) return std::nullopt;
    stride = stride / axis->stride * axis->value_stride;
  }
  return view;
}

}  // namespace

Memories::Memories(const Code& code, const std::vector<at::Tensor>& inputs, Builder& builder)
    : code_(&code), builder_(&builder), places_(code.slots.size()) {
  const auto define_fixed = [&](int64_t slot, const at::Tensor& tensor) -> Storage& {
    define_blank(slot);
    builder.buffer(exact(slot)).fixed = tensor;
    return storage_of(slot);
  };
  for (size_t i = 0; i < inputs.size(); ++i)
    define_fixed(code.inputs[i], inputs[i]).is_input = true;
  for (const Instruction& call : code.instructions) {
    for (const int64_t memory : call.writes) {
      const auto input = storages_.find(memory);
      if (input != storages_.end()) builder.will_change(input->second.value);
    }
  }
  for (const auto& [slot, value] : code.constants) {
    places_[slot] = {slot};
    suits_loops(slot) && value.is_non_overlapping_and_dense()
        ? define(slot, builder.constant(value))
        : void(define_fixed(slot, value));
  }
}

bool Memories::suits_loops(int64_t slot) const {
  const Slot& own = code_->slots[slot];
  const Slot& base = code_->slots[places_[slot].base < 0 ? slot : places_[slot].base];
  // Loops count bytes and elements in 32 bits.
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max() / sizeof(double);
  const int64_t numel = c10::multiply_integers(own.sizes);
  return base.device.is_cpu() && loop_type(own.dtype) >= 0 && numel > 0 && numel <= kMost &&
         extent_of(base.sizes, base.strides) <= kMost &&
         View{.sizes = base.sizes, .strides = base.strides}.is_dense();
}

Memories::Storage& Memories::storage_of(int64_t slot) { return storages_[places_[slot].base]; }

View Memories::as_recorded(int64_t slot, const View& base) const {
  const Slot& own = code_->slots[slot];
  return {base.buffer, base.offset + places_[slot].offset, own.sizes, own.strides, own.dtype};
}

void Memories::define_view(int64_t slot, int64_t base, int64_t offset) {
  places_[slot] = {places_[base].base, offset};
}

void Memories::define_blank(int64_t slot) {
  places_[slot] = {slot};
  storages_[slot] = {as_recorded(slot, {})};
}

void Memories::define(int64_t slot, const View& value) {
  places_[slot] = {slot};
  const Buffer& buffer = builder_->buffer(value);
  // To share a small part of a buffer that a loop fills would copy all of it at each write.
  const bool is_apart =
      buffer.is_mutable &&
      (buffer.fixed.defined() ||
       value.numel() * static_cast<int64_t>(c10::elementSize(value.dtype)) < buffer.bytes);
  const View own = is_apart ? builder_->copy(value, {}) : value;
  owned_.erase(own.buffer);
  storages_[slot] = {own.expanded(code_->slots[slot].sizes)};
}

void Memories::write(int64_t slot, const View& value) {
  const int64_t base = places_[slot].base;
  const View all = as_recorded(base, {});
  const View target = as_recorded(slot, {});
  if (!storage_of(slot).is_input && target.is_dense() && target.numel() == all.numel()) {
    // The value as the storage's first slot sees it.
    View whole = value.expanded(target.sizes);
    std::optional<View> seen = seen_through(all, whole, target.strides);
    if (!seen)
      seen = seen_through(all, whole = builder_->copy(whole, target.strides), target.strides);
    seen->buffer = whole.buffer;
    return define(base, *seen);
  }
  builder_->store(writable(slot), value);
}

View Memories::read(int64_t slot) {
  const View& value = storage_of(slot).value;
  if (value.buffer < 0) return exact(slot);
  std::optional<View> seen = seen_through(as_recorded(slot, {.buffer = value.buffer}), value,
                                          code_->slots[places_[slot].base].strides);
  return seen ? std::move(*seen) : exact(slot);
}

View Memories::exact(int64_t slot) {
  View& value = storage_of(slot).value;
  const Slot& base = code_->slots[places_[slot].base];
  if (value.buffer < 0) {
    value = builder_->temporary(base.sizes, base.strides, base.dtype, base.device);
    owned_.insert(value.buffer);
  } else if (!value.has_strides(base.strides)) {
    value = builder_->copy(value, base.strides);
  }
  return as_recorded(slot, value);
}

View Memories::writable(int64_t slot) {
  Storage& storage = storage_of(slot);
  if (!storage.is_input && storage.value.buffer >= 0 && !owned_.contains(storage.value.buffer)) {
    const View shared = storage.value;
    define_blank(places_[slot].base);
    builder_->store(exact(places_[slot].base), shared);
  }
  View view = exact(slot);
  builder_->will_change(view);
  return view;
}

}  // namespace aleator::internal
