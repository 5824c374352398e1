// A relaxation between softmax and sparsemax.
#pragma once

#include "aleator/stochastic/estimators/internal/relaxation.h"

namespace aleator {

// `GumbelSoftmax` with 1.5-entmax in place of the softmax. It is biased.
//
// `Graph::sample` throws unless the distribution is a `Bernoulli` or a `OneHotCategorical`.
//
// Peters, Niculae and Martins, "Sparse Sequence-to-Sequence Models", 2019.
class GumbelEntmax final : public internal::Relaxation {
 public:
  // Makes the estimator. The arguments and errors are those of `GumbelSoftmax`.
  explicit GumbelEntmax(double temperature = 1, bool hard = false)
      : GumbelEntmax(Options{.temperature = temperature, .hard = hard}) {}
  // Makes the estimator from `options`, with the fields and errors of `GumbelSoftmax`.
  explicit GumbelEntmax(Options options) : Relaxation("GumbelEntmax", options) {}

 private:
  at::Tensor to_simplex(const at::Tensor& scores) const override;
};

}  // namespace aleator
