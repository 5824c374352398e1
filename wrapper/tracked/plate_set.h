// Sets of plates, for estimators and handlers.
#pragma once

#include <c10/util/DimVector.h>

#include <algorithm>
#include <functional>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator::ext {

// Plates, oldest first: the order of a physical tensor's leading dimensions.
class PlateSet {
 public:
  // Returns an iterator to the oldest plate.
  const Plate* begin() const { return plates_.begin(); }
  // Returns an iterator past the newest plate.
  const Plate* end() const { return plates_.end(); }
  // Returns whether there is no plate.
  bool empty() const { return plates_.empty(); }
  // Returns the number of plates.
  int64_t size() const { return static_cast<int64_t>(plates_.size()); }
  // Returns the plate at `position`, which must be less than `size`.
  const Plate& operator[](int64_t position) const { return plates_[position]; }

  // Returns the position of `plate`, or -1 if it is absent.
  int64_t position(const Plate& plate) const {
    const auto* found = std::ranges::find(plates_, plate);
    return found == end() ? -1 : found - begin();
  }
  // Returns whether `plate` is here.
  bool contains(const Plate& plate) const { return position(plate) >= 0; }
  // Returns whether all the `others` are here.
  bool includes(const PlateSet& others) const {
    return std::ranges::all_of(others, [&](const Plate& plate) { return contains(plate); });
  }
  // Returns the first plate that passes `test`, or null.
  template <class Test>
  const Plate* find(Test test) const {
    const auto* found = std::ranges::find_if(plates_, test);
    return found == end() ? nullptr : found;
  }
  // Returns an earlier or later step's form of `plate`, as in a beam search; or null.
  const Plate* relative(const Plate& plate) const {
    return find([&](const Plate& other) {
      return internal::state_of(other).ancestry == internal::state_of(plate).ancestry &&
             other != plate;
    });
  }

  // Adds `plate`. Throws, naming `operation`, if a namesake or a relative of it is here.
  void add(const Plate& plate, std::string_view operation);
  // Adds each of the `other` plates likewise.
  void add(const PlateSet& other, std::string_view operation) {
    if (empty()) {
      plates_ = other.plates_;
    } else if (*this != other) {
      for (const Plate& plate : other) add(plate, operation);
    }
  }
  // Does what `add` does, but of two relatives it keeps the newer.
  void add_newest(const PlateSet& other, std::string_view operation);
  // Returns these and more `plates`. Throws as `add` does, and unless each is new.
  PlateSet with_new(c10::ArrayRef<Plate> plates, std::string_view operation) const;

  // Returns the plates that pass `test`.
  template <class Test>
  PlateSet where(const Test& test) const {
    PlateSet some;
    std::ranges::copy_if(plates_, std::back_inserter(some.plates_), std::cref(test));
    return some;
  }
  // Returns all but `plate`.
  PlateSet without(const Plate& plate) const {
    return where([&](const Plate& other) { return other != plate; });
  }
  // Returns all but the `others`.
  PlateSet without(const PlateSet& others) const {
    return where([&](const Plate& plate) { return !others.contains(plate); });
  }

  // Returns the product of the plates' sizes, as a double since that can pass any integer.
  double count() const {
    double product = 1;
    for (const Plate& plate : plates_) product *= static_cast<double>(plate.size());
    return product;
  }
  // Returns whether the plates have some joint index, and every one weighs the same.
  bool has_equal_weights() const {
    return count() > 0 && std::ranges::all_of(plates_, &internal::has_equal_weights);
  }
  // Returns that weight.
  double equal_weight() const {
    double indices = 1;
    for (const Plate& plate : plates_) indices *= internal::inverse_weight(plate);
    return 1 / indices;
  }
  // Returns the plates' sizes, and then `sample_sizes`.
  c10::DimVector sizes(at::IntArrayRef sample_sizes = {}) const;

  // Returns whether `a` and `b` have the same plates.
  friend bool operator==(const PlateSet& a, const PlateSet& b) { return a.plates_ == b.plates_; }

 private:
  c10::SmallVector<Plate, 3> plates_;
};

// Prints the plates, as in "data (100), z (5)".
std::ostream& operator<<(std::ostream& out, const PlateSet& plates);

}  // namespace aleator::ext
