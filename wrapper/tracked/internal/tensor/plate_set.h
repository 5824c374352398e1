// The plates of a value, oldest first: the order of its physical tensor's leading dimensions.
#pragma once

#include <c10/util/DimVector.h>
#include <c10/util/SmallVector.h>

#include <algorithm>
#include <string_view>

#include "aleator/wrapper/tracked/internal/tensor/refusal.h"
#include "aleator/wrapper/tracked/plate.h"

namespace aleator::internal {

class PlateSet {
 public:
  auto begin() const { return plates_.begin(); }
  auto end() const { return plates_.end(); }
  bool empty() const { return plates_.empty(); }
  int64_t size() const { return static_cast<int64_t>(plates_.size()); }
  const Plate& operator[](int64_t position) const { return plates_[position]; }

  // -1 if it is absent.
  int64_t position(const Plate& plate) const {
    const auto* found = std::ranges::find(plates_, plate);
    return found == end() ? -1 : found - begin();
  }
  bool contains(const Plate& plate) const { return position(plate) >= 0; }

  // Another plate of the same ancestry, or null. See Note [Ancestry].
  const Plate* relative(const Plate& plate) const {
    const auto* found = std::ranges::find_if(plates_, [&](const Plate& other) {
      return state_of(other).ancestry == state_of(plate).ancestry && other != plate;
    });
    return found == end() ? nullptr : found;
  }

  // Throws, naming `operation`, if a namesake that is already here looks like a mistake.
  void add(const Plate& plate, std::string_view operation);
  void add(const PlateSet& other, std::string_view operation) {
    if (empty()) {
      plates_ = other.plates_;
    } else if (*this != other) {
      for (const Plate& plate : other) add(plate, operation);
    }
  }
  // As `add`, but of two plates of one ancestry it keeps the newer.
  void add_newest(const PlateSet& other, std::string_view operation);
  // As `add`, for plates that must each be new.
  PlateSet with_new(c10::ArrayRef<Plate> plates, std::string_view operation) const;
  PlateSet without(const Plate& plate) const;
  PlateSet without(const PlateSet& others) const {
    return where([&](const Plate& plate) { return !others.contains(plate); });
  }
  template <class Test>
  PlateSet where(Test test) const {
    PlateSet some;
    std::ranges::copy_if(plates_, std::back_inserter(some.plates_), test);
    return some;
  }
  bool includes(const PlateSet& others) const {
    return std::ranges::all_of(others, [&](const Plate& plate) { return contains(plate); });
  }

  // The product of the plates' sizes. A double, since that can pass any integer.
  double count() const {
    double product = 1;
    for (const Plate& plate : plates_) product *= static_cast<double>(plate.size());
    return product;
  }
  // Whether every index of them all weighs the same, and there is one; and that weight.
  bool has_equal_weights() const {
    return count() > 0 && std::ranges::all_of(plates_, &internal::has_equal_weights);
  }
  double equal_weight() const {
    double indices = 1;
    for (const Plate& plate : plates_) indices *= inverse_weight(plate);
    return 1 / indices;
  }
  // The plates' sizes, then `sample_sizes`.
  c10::DimVector sizes(at::IntArrayRef sample_sizes = {}) const;

  friend bool operator==(const PlateSet& a, const PlateSet& b) { return a.plates_ == b.plates_; }

 private:
  c10::SmallVector<Plate, 3> plates_;
};

// "data (100), z (5)".
std::ostream& operator<<(std::ostream& out, const PlateSet& plates);

}  // namespace aleator::internal
