// ReinMax: as `StraightThrough`, but by Heun's method rather than Euler's. Biased, unless the costs
// are at most quadratic in the draw and the temperature is 1.
//
// Liu, Dong, Liu, Yu and Gao, "Bridging Discrete and Backpropagation: Straight-Through and Beyond",
// 2023.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class ReinMax final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
    double temperature = 1;
  };

  explicit ReinMax(int64_t samples = 1) : ReinMax(Options{.samples = samples}) {}
  explicit ReinMax(Options options);

  Draw draw(const Site& site) const override;
  bool biased() const override { return true; }

 private:
  Options options_;
};

}  // namespace aleator
