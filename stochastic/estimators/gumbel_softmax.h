// The Gumbel-softmax, or Concrete, relaxation.
#pragma once

#include "aleator/stochastic/estimators/internal/relaxation.h"

namespace aleator {

// Replaces a draw by a differentiable point of the simplex: the softmax of its log-probabilities
// plus Gumbel noise, over a temperature. It is biased, and the costs need a differentiable path to
// the draw.
//
// `Graph::sample` throws unless the distribution is a `Bernoulli` or a `OneHotCategorical`.
//
// Jang, Gu and Poole, "Categorical Reparameterization with Gumbel-Softmax", 2017. Maddison, Mnih
// and Teh, "The Concrete Distribution", 2017.
class GumbelSoftmax final : public internal::Relaxation {
 public:
  // Makes the estimator with this `temperature`. With `hard`, the costs get the exact draw with the
  // gradient of the relaxed one, and only first derivatives exist. Throws unless `temperature` is
  // positive and finite.
  explicit GumbelSoftmax(double temperature = 1, bool hard = false)
      : GumbelSoftmax(Options{.temperature = temperature, .hard = hard}) {}

  // Makes the estimator from `options`, which has these fields:
  //
  // - `temperature` (1) and `hard` (false) are as above.
  // - `samples` (1) is how many independent samples to draw.
  // - `anneal_rate` (0) lowers the temperature: after `t` draws with gradients on, it is
  //   `exp(-anneal_rate * t)` of the first. Make such an estimator once, outside the loop.
  // - `min_temperature` (0.1) is where annealing stops.
  //
  // Throws if a temperature is not positive and finite, if `samples` is less than 1, or if
  // `anneal_rate` is negative.
  explicit GumbelSoftmax(Options options) : Relaxation("GumbelSoftmax", options) {}

 private:
  at::Tensor to_simplex(const at::Tensor& scores) const override;
};

}  // namespace aleator
