// A relaxation with sparse values.
#pragma once

#include "aleator/stochastic/estimators/internal/relaxation.h"

namespace aleator {

// `GumbelSoftmax` with sparsemax in place of the softmax. Its values are the nearest points of the
// simplex, so that many elements are exactly 0. It is biased.
//
// `Graph::sample` throws unless the distribution is a `Bernoulli` or a `OneHotCategorical`.
//
// Martins and Astudillo, "From Softmax to Sparsemax", 2016.
class GumbelSparsemax final : public internal::Relaxation {
 public:
  // Makes the estimator. The arguments and errors are those of `GumbelSoftmax`.
  explicit GumbelSparsemax(double temperature = 1, bool hard = false)
      : GumbelSparsemax(Options{.temperature = temperature, .hard = hard}) {}
  // Makes the estimator from `options`, with the fields and errors of `GumbelSoftmax`.
  explicit GumbelSparsemax(Options options) : Relaxation("GumbelSparsemax", options) {}

 private:
  at::Tensor to_simplex(const at::Tensor& scores) const override;
};

}  // namespace aleator
