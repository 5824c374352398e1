// The kernels of `PlatedScalar`, which says what each does. See Note [Fast paths].
#pragma once

#include "aleator/stochastic/internal/cpu/buffers.h"

namespace aleator::internal::cpu {

// One number for each index of some plates of equal weights. Kept in double until it is a tensor.
class Field {
 public:
  // Nullopt if it declines.
  static std::optional<Field> read(const at::Tensor& t);
  static bool fits(const at::Tensor& t);
  Field(PlateSet plates, at::ScalarType dtype, double value = 0)
      : plates_(std::move(plates)),
        numbers_(static_cast<size_t>(plates_.count()), value),
        dtype_(dtype) {}

  const PlateSet& plates() const { return plates_; }

  void add(const Field& other, double scale);
  Field sum_over(const Plate& plate) const;
  Field mean_except(const PlateSet& kept) const;
  at::Tensor physical(std::optional<at::ScalarType> dtype = {}) const;

 private:
  Field summed_to(PlateSet plates, double scale) const;

  PlateSet plates_;
  c10::SmallVector<double, 4> numbers_;
  at::ScalarType dtype_;
};

}  // namespace aleator::internal::cpu
