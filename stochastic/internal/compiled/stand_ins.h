// A recorded model is given copies of its inputs, which stay where they are from step to step.
#pragma once

#include "aleator/dispatch/program/internal/recording/storages.h"

namespace aleator::internal {

// As `share_memory`, but also for two storages over the same bytes, as NumPy and DLPack make.
bool storages_overlap(const at::Tensor& a, const at::Tensor& b);

// Of two tensors with one shape and dtype. Autograd does not see it.
void copy_values(const at::Tensor& to, const at::Tensor& from);

// Strides for a copy of which `view`, `reshape` and `contiguous` make views just where they do of
// the tensor itself, but whose gaps are as small as can be.
c10::DimVector strides_for_copy(const at::Tensor& t);
// A leaf with those strides and the same values.
at::Tensor copy_alike(const at::Tensor& t);
// The place of the first of the inputs that is the very tensor at `place`.
size_t first_place(const std::vector<at::Tensor>& inputs, size_t place);

// What a model does to one of its inputs, beside writing to its memory.
struct InputEffect {
  void apply_to(const at::Tensor& input) const;

  // A write through `data` leaves the version alone.
  bool bumps_version = false;
  std::optional<bool> requires_grad;
};

class StandIns {
 public:
  explicit StandIns(const std::vector<at::Tensor>& inputs);

  // What the model is given.
  const std::vector<at::Tensor>& shown() const { return shown_; }
  // -1 if it is none of those.
  int64_t place_of(const at::Tensor& leaf) const;
  // Passes a write on at once, since the model may also reach an input's memory another way.
  void follow(const at::Tensor& written) const;

  // Does to the inputs all that was done to their stand-ins, and lets go of those.
  void finish();
  // After `finish`: whether the model has kept one, and whether it has changed one's layout.
  bool any_kept() const;
  bool changed_layout = false;

  std::vector<at::Tensor> copies;
  std::vector<InputEffect> effects;

 private:
  void change_layout(size_t place);

  const std::vector<at::Tensor>* inputs_;
  std::vector<at::Tensor> shown_;
};

}  // namespace aleator::internal
