// Estimators that replace a Bernoulli or OneHotCategorical draw by a differentiable point of the
// simplex, made from its log-probabilities, Gumbel noise and a temperature.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator::internal {

class Relaxation : public Estimator {
 public:
  struct Options {
    double temperature = 1;
    // Gives the costs the exact draw, with the relaxed one's gradient.
    bool hard = false;
    int64_t samples = 1;
    // After t draws with gradients on, the temperature is exp(-anneal_rate * t) of the first, down
    // to `min_temperature`. So make an annealed estimator once, outside the loop.
    double anneal_rate = 0;
    double min_temperature = 0.1;
  };

  Draw draw(const Site& site) const final;
  bool biased() const final { return true; }

 protected:
  Relaxation(const char* kind, Options options);

  // Along the last dimension, whose largest score is 0.
  virtual at::Tensor to_simplex(const at::Tensor& scores) const = 0;

 private:
  at::Tensor at_next_temperature(const at::Tensor& scores, const Site& site) const;

  Options options_;
};

}  // namespace aleator::internal
