#include "aleator/stochastic/internal/compiled/stand_ins.h"

#include <ATen/ops/zeros.h>

#include <ranges>

#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal {

namespace {

// For dense tensors with one layout. By value, NaN would differ from itself, and -0 not from 0.
bool has_same_bytes(const at::Tensor& a, const at::Tensor& b) {
  const auto bytes = [](const at::Tensor& t) {
    return tensor_on(t.storage(), at::kByte, static_cast<int64_t>(t.nbytes()), 1,
                     t.storage_offset() * t.element_size());
  };
  return bytes(a).equal(bytes(b));
}

}  // namespace

bool storages_overlap(const at::Tensor& a, const at::Tensor& b) {
  if (share_memory(a, b)) return true;
  if (!a.is_cpu() || !b.is_cpu() || !is_ordinary(a) || !is_ordinary(b)) return false;
  const auto start = [](const at::Tensor& t) {
    return reinterpret_cast<uintptr_t>(t.storage().data());
  };
  return std::max(start(a), start(b)) <
         std::min(start(a) + a.storage().nbytes(), start(b) + b.storage().nbytes());
}

void copy_values(const at::Tensor& to, const at::Tensor& from) {
  if (is_plain_memory(to) && is_plain_memory(from) && !from.is_conj() && !to.is_conj() &&
      to.is_contiguous() && from.is_contiguous() && to.numel() > 0) {
    std::memcpy(to.mutable_data_ptr(), from.const_data_ptr(), to.nbytes());
    return;
  }
  to.variable_data().copy_(from.variable_data());
}

c10::DimVector strides_for_copy(const at::Tensor& t) {
  c10::DimVector strides(t.strides());
  if (t.is_non_overlapping_and_dense()) return strides;
  // The strides that would continue the dimensions within, in the tensor and in its copy.
  int64_t theirs = 1;
  int64_t ours = 1;
  const c10::DimVector order = memory_order(t.strides());
  for (const int64_t dim : std::views::reverse(order)) {
    strides[dim] = ours + (t.size(dim) > 1 && t.stride(dim) != theirs ? 1 : 0);
    if (t.size(dim) <= 1) continue;
    theirs = t.stride(dim) * t.size(dim);
    ours = strides[dim] * t.size(dim);
  }
  return strides;
}

at::Tensor copy_alike(const at::Tensor& t) {
  const c10::DimVector strides = strides_for_copy(t);
  const at::Tensor memory = at::zeros(extent_of(t.sizes(), strides), t.options());
  at::Tensor copy = tensor_on(memory.storage(), t.scalar_type(), t.sizes(), strides, 0);
  copy_values(copy, t);
  return copy;
}

size_t first_place(const std::vector<at::Tensor>& inputs, size_t place) {
  const auto is_it = [&](const at::Tensor& t) { return t.is_same(inputs[place]); };
  return std::ranges::find_if(inputs, is_it) - inputs.begin();
}

void InputEffect::apply_to(const at::Tensor& input) const {
  if (bumps_version) input.unsafeGetTensorImpl()->bump_version();
  if (requires_grad) input.requires_grad_(*requires_grad);
}

StandIns::StandIns(const std::vector<at::Tensor>& inputs) : inputs_(&inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t first = first_place(inputs, i);
    copies.push_back(first < i ? copies[first] : copy_alike(inputs[i]));
    shown_.push_back(first < i
                         ? shown_[first]
                         : copies[i].variable_data().requires_grad_(inputs[i].requires_grad()));
  }
}

int64_t StandIns::place_of(const at::Tensor& leaf) const {
  const auto found =
      std::ranges::find_if(shown_, [&](const at::Tensor& t) { return t.is_same(leaf); });
  return found == shown_.end() ? -1 : found - shown_.begin();
}

void StandIns::follow(const at::Tensor& written) const {
  const std::vector<at::Tensor>& inputs = *inputs_;
  at::Tensor changed = written;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (share_memory(written, copies[i])) copy_values(changed = inputs[i], copies[i]);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (storages_overlap(changed, inputs[i])) copy_values(copies[i], inputs[i]);
  }
}

void StandIns::change_layout(size_t place) {
  const at::Tensor& input = (*inputs_)[place];
  const at::Tensor& shown = shown_[place];
  changed_layout = true;
  // The input keeps its memory, and so its aliases, if it lies there as its copy does.
  const bool stays = share_memory(shown, copies[place]) &&
                     input.strides() == copies[place].strides() &&
                     shown.numel() <= copies[place].numel();
  input.set_data(
      stays ? input.variable_data().as_strided(shown.sizes(), shown.strides(),
                                               input.storage_offset() + shown.storage_offset())
            : shown.variable_data());
}

void StandIns::finish() {
  for (size_t i = 0; i < shown_.size(); ++i) {
    const at::Tensor& input = (*inputs_)[i];
    const at::Tensor& shown = shown_[i];
    InputEffect& effect = effects.emplace_back(InputEffect{shown._version() > 0});
    if (shown.is_leaf() && shown.requires_grad() != input.requires_grad())
      effect.requires_grad = shown.requires_grad();
    // Outside a recording nothing has followed the writes.
    if (input.is_non_overlapping_and_dense() ? !has_same_bytes(input, copies[i])
                                             : effect.bumps_version)
      copy_values(input, copies[i]);
    if (!share_memory(shown, copies[i]) || shown.sizes() != copies[i].sizes() ||
        shown.strides() != copies[i].strides() || shown.storage_offset() != 0)
      change_layout(i);
    effect.apply_to(input);
  }
  shown_.clear();
}

bool StandIns::any_kept() const {
  return std::ranges::any_of(copies,
                             [](const at::Tensor& copy) { return copy.storage().use_count() > 1; });
}

}  // namespace aleator::internal
