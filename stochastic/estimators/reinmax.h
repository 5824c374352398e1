// A straight-through estimator of second-order accuracy.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// ReinMax: as `StraightThrough`, but by Heun's method rather than Euler's. It is biased, unless the
// costs are at most quadratic in the draw and the temperature is 1. It gives first derivatives
// only.
//
// `Graph::sample` throws unless the distribution is a `Bernoulli` or a `OneHotCategorical`.
//
// Liu, Dong, Liu, Yu and Gao, "Bridging Discrete and Backpropagation: Straight-Through and Beyond",
// 2023.
class ReinMax final : public Estimator {
 public:
  // The settings of `ReinMax`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
    // The temperature of the softmax in the gradient. The draws do not depend on it.
    double temperature = 1;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit ReinMax(int64_t samples = 1) : ReinMax(Options{.samples = samples}) {}
  // Makes the estimator. Throws if `samples` is less than 1, or `temperature` is not positive.
  explicit ReinMax(Options options);

  Draw draw(const Site& site) const override;
  bool biased() const override { return true; }

 private:
  Options options_;
};

}  // namespace aleator
