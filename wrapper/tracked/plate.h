// Plates, the hidden dimensions of tracked tensors.
#pragma once

#include <ATen/core/Tensor.h>

#include <iosfwd>
#include <string>

#include "aleator/wrapper/tracked/interface/plate_state.h"

namespace aleator {

class Plate;
// The tools for writing estimators and handlers.
namespace ext {}

namespace internal {
using namespace ext;
// Plates and sources share one clock, so a source can only have plates with smaller ids.
uint64_t next_id();
const PlateState& state_of(const Plate& plate);
const at::Tensor& linked_weights(const Plate& plate);
}  // namespace internal

// A hidden dimension, with a weight for each index. Code sees one sample, and runs for all of them
// at once. A graph averages each cost over its plates by their weights.
//
//   Plate data("data", 100);
//   at::Tensor x = independent(images, 0, data);  // [100, 784] is now seen as [784]
//   at::Tensor y = independent(labels, 0, data);  // [100] is now seen as []
//
// Plates are told apart by identity, never by position or size, and copies are the same plate. An
// operator throws if it meets two plates of one name and different sizes, unless they are an
// estimator's weighted plates.
class Plate {
 public:
  // The settings of a plate.
  struct Options {
    // Whether the plate is time. A graph credits a scored draw at one index with the costs from
    // that index on, and with every cost that lacks the plate. Without `weights`, each index weighs
    // 1, so that costs add up.
    bool ordered = false;

    // The weight of each index, as in the constructor that takes them; or undefined.
    at::Tensor weights;
    // For a minibatch, the number of data that it was drawn from. Each index weighs total / size,
    // so a cost on the plate estimates the sum over all the data.
    std::optional<int64_t> total;
  };

  // Makes a plate of `size` indices, each of weight 1 / size. `name` is for errors and diagrams.
  // The plate may be empty, and a mean over it is then 0. Throws if `size` is negative.
  Plate(std::string name, int64_t size);
  // Makes a plate with these `weights`, which are used as given and not normalised. They may
  // require grad and have other plates. Throws unless they are floating-point, of shape [size].
  Plate(std::string name, int64_t size, at::Tensor weights);
  // Makes a plate with these `options`. It throws as the other constructors do, and also if `total`
  // comes with `weights` or `ordered`, or unless `size` lies between 1 and `total`.
  Plate(std::string name, int64_t size, Options options);

  explicit Plate(internal::PlateSpec spec);

  // Returns the name.
  const std::string& name() const { return state_->name; }
  // Returns the number of indices.
  int64_t size() const { return state_->size; }
  // Returns whether the plate is time.
  bool ordered() const { return state_->role == internal::Role::kTime; }
  // Returns the number of data that a minibatch was drawn from, or nothing for another plate.
  std::optional<int64_t> total() const { return state_->total; }
  // Returns the weights, or an undefined tensor if every index weighs 1 / size by default.
  const at::Tensor& weights() const {
    return state_->link ? internal::linked_weights(*this) : state_->weights;
  }
  // Returns a number that is unique, and larger for a plate that was made later.
  uint64_t id() const { return state_->id; }

  // Returns whether `a` and `b` are the same plate, or copies of it.
  friend bool operator==(const Plate& a, const Plate& b) { return a.state_ == b.state_; }

 private:
  friend const internal::PlateState& internal::state_of(const Plate& plate);
  c10::intrusive_ptr<internal::PlateState> state_;
};

inline const internal::PlateState& internal::state_of(const Plate& plate) { return *plate.state_; }

namespace internal {
// Whether its indices are alternatives, as samples and outcomes are, and not parts of a whole.
inline bool is_of_samples(const Plate& plate) { return state_of(plate).role >= Role::kSamples; }
// Whether an index may weigh anything but 1 / size.
inline bool is_weighted(const Plate& plate) {
  return state_of(plate).weights.defined() || state_of(plate).link;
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

// Prints the name and the size, as in "data (100)".
std::ostream& operator<<(std::ostream& out, const Plate& plate);

}  // namespace aleator
