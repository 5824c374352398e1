#include "aleator/wrapper/tracked/plate.h"

#include <ATen/ops/ones.h>

#include <atomic>
#include <ostream>

namespace aleator {

uint64_t internal::next_id() {
  static std::atomic<uint64_t> clock = 1;
  return clock.fetch_add(1, std::memory_order_relaxed);
}

Plate::Plate(std::string name, int64_t size) : state_(c10::make_intrusive<internal::PlateState>()) {
  TORCH_CHECK(size >= 0, "Plate '", name, "': size must not be negative, but is ", size);
  state_->name = std::move(name);
  state_->size = size;
  state_->ancestry = state_->id = internal::next_id();
}

Plate::Plate(std::string name, int64_t size, at::Tensor weights) : Plate(std::move(name), size) {
  TORCH_CHECK(weights.defined() && weights.is_floating_point() && weights.dim() == 1 &&
                  weights.size(0) == size,
              "Plate '", state_->name, "': weights must be a floating-point tensor of shape [",
              size, "]");
  state_->weights = std::move(weights);
}

Plate::Plate(std::string name, int64_t size, Options options)
    : Plate(options.weights.defined() ? Plate(std::move(name), size, std::move(options.weights))
                                      : Plate(std::move(name), size)) {
  state_->ordered = options.ordered;
  state_->adds_up = options.ordered && !state_->weights.defined();
  if (state_->adds_up) state_->weights = at::ones(size, at::kFloat);
}

std::ostream& operator<<(std::ostream& out, const Plate& plate) {
  return out << plate.name() << " (" << plate.size() << ")";
}

}  // namespace aleator
