#include "aleator/wrapper/tracked/plate.h"

#include <ATen/ops/full.h>

#include <atomic>
#include <ostream>

#include "aleator/wrapper/tracked/internal/tensor/release.h"

namespace aleator {

uint64_t internal::next_id() {
  static std::atomic<uint64_t> clock = 1;
  return clock.fetch_add(1, std::memory_order_relaxed);
}

internal::PlateState::~PlateState() {
  // A loop, because recursion would overflow the stack on a long ancestry.
  while (previous && previous.use_count() == 1) previous = std::exchange(previous->previous, {});
  weights.reset();
  if (conditional) release_iteratively(std::move(conditional));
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
  state_->total = options.total;
  if (options.total) {
    TORCH_CHECK(!options.ordered && !state_->weights.defined(), "Plate '", state_->name,
                "': total gives each datum of a minibatch the weight total / size, so it takes ",
                "neither weights nor ordered; scale your weights by that instead");
    TORCH_CHECK(size > 0 && *options.total >= size, "Plate '", state_->name,
                "': total is the number of data that the minibatch comes from, so 1 <= size <= ",
                "total must hold, but size is ", size, " and total is ", *options.total);
    state_->common_weight = static_cast<double>(*options.total) / static_cast<double>(size);
  } else if (options.ordered && !state_->weights.defined()) {
    state_->common_weight = 1;
  }
  if (state_->common_weight > 0)
    state_->weights = at::full(size, state_->common_weight, at::kFloat);
}

std::ostream& operator<<(std::ostream& out, const Plate& plate) {
  out << plate.name();
  if (const int64_t occurrence = internal::state_of(plate).occurrence)
    out << "[" << occurrence << "]";
  return out << " (" << plate.size() << ")";
}

}  // namespace aleator
