// One real number for each index of some plates: the arithmetic of costs and baselines. It is a
// tracked tensor, or where that has no gradient and the CPU's kernels allow, a `cpu::Field`.
#pragma once

#include "aleator/stochastic/internal/cpu/field.h"

namespace aleator::internal {

class PlatedScalar {
 public:
  // Nothing yet, to which anything can be added.
  PlatedScalar() = default;
  explicit PlatedScalar(at::Tensor t) : tensor_(std::move(t)) {}
  explicit PlatedScalar(cpu::Field field) : field_(std::move(field)) {}
  // `t` without its derivatives.
  static PlatedScalar constant(const at::Tensor& t);

  bool defined() const { return field_ || tensor_.defined(); }
  at::Tensor tensor() const;
  // Plain and detached, with the plates leading.
  at::Tensor physical() const;
  // Null if it is a tensor.
  const cpu::Field* field() const { return field_ ? &*field_ : nullptr; }

  // Takes on the other's plates too.
  void add(const PlatedScalar& other, double scale = 1);
  // Adds the mean of `other`, by the plates' weights, over those that are not `kept`.
  void add_mean(const PlatedScalar& other, const PlateSet& kept, double scale = 1);
  // Without weights. A value that lacks the plate counts as the same at every index.
  PlatedScalar sum_over(const Plate& plate) const;

 private:
  PlatedScalar(at::Tensor t, double scale) : tensor_(std::move(t)), scale_(scale) {}
  at::Tensor unscaled() const;

  std::optional<cpu::Field> field_;
  // Times `scale_`, which is applied as late as it can be, since each operator costs a launch.
  at::Tensor tensor_;
  double scale_ = 1;
};

// As `Credit::scale`.
double product_of_sizes(c10::ArrayRef<Plate> plates);

}  // namespace aleator::internal
