// A plate is a hidden dimension: code sees one sample, and runs for all of them at once.
//
//   Plate data("data", 100);
//   at::Tensor x = independent(images, 0, data), y = independent(labels, 0, data);
//
// Plates are told apart by identity, never by position or size. Copies are the same plate.
#pragma once

#include <ATen/core/Tensor.h>

#include <iosfwd>
#include <string>

#include "aleator/wrapper/tracked/internal/tensor/plate_state.h"

namespace aleator {

class Plate;
namespace internal {
// Plates and sources share one clock, so a source can only have plates with smaller ids.
uint64_t next_id();
PlateState& state_of(const Plate& plate);
}  // namespace internal

class Plate {
 public:
  struct Options {
    // Time. A graph credits a draw at one index with the costs from that index on.
    bool ordered = false;
    // As below. Without them, each index of an ordered plate weighs 1, so that costs add up.
    at::Tensor weights;
    // For a minibatch, the number of data that it was drawn from. Each index weighs total / size.
    std::optional<int64_t> total;
  };

  // Every index weighs 1 / size. A mean over an empty plate is 0.
  Plate(std::string name, int64_t size);
  // `weights` has the shape [size], and is used as given: it is not normalised. It may require grad
  // and have other plates.
  Plate(std::string name, int64_t size, at::Tensor weights);
  Plate(std::string name, int64_t size, Options options);

  const std::string& name() const { return state_->name; }
  int64_t size() const { return state_->size; }
  bool ordered() const { return state_->ordered; }
  std::optional<int64_t> total() const { return state_->total; }
  // Undefined if every index weighs 1 / size.
  const at::Tensor& weights() const {
    return state_->weights_on_demand != nullptr ? state_->weights_on_demand(*this)
                                                : state_->weights;
  }
  // Unique, and larger for a plate made later.
  uint64_t id() const { return state_->id; }

  friend bool operator==(const Plate& a, const Plate& b) { return a.state_ == b.state_; }

 private:
  friend internal::PlateState& internal::state_of(const Plate& plate);
  c10::intrusive_ptr<internal::PlateState> state_;
};

inline internal::PlateState& internal::state_of(const Plate& plate) { return *plate.state_; }

namespace internal {
// Whether an index may weigh anything but 1 / size.
inline bool is_weighted(const Plate& plate) {
  return state_of(plate).weights.defined() || state_of(plate).conditional;
}
// Whether it was given no tensor of weights; and if so, one over what each index weighs.
inline bool has_equal_weights(const Plate& plate) {
  return !is_weighted(plate) || state_of(plate).common_weight > 0;
}
inline double inverse_weight(const Plate& plate) {
  const double weight = state_of(plate).common_weight;
  return weight > 0 ? 1 / weight : static_cast<double>(plate.size());
}
}  // namespace internal

// "data (100)".
std::ostream& operator<<(std::ostream& out, const Plate& plate);

}  // namespace aleator
