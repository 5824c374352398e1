// A relaxation whose values are the nearest points of the simplex, so that many are exactly 0.
// Biased.
//
// Martins and Astudillo, "From Softmax to Sparsemax", 2016.
#pragma once

#include "aleator/stochastic/estimators/internal/relaxation.h"

namespace aleator {

class GumbelSparsemax final : public internal::Relaxation {
 public:
  explicit GumbelSparsemax(double temperature = 1, bool hard = false)
      : GumbelSparsemax(Options{.temperature = temperature, .hard = hard}) {}
  explicit GumbelSparsemax(Options options) : Relaxation("GumbelSparsemax", options) {}

 private:
  at::Tensor to_simplex(const at::Tensor& scores) const override;
};

}  // namespace aleator
