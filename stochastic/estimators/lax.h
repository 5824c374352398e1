// LAX, for a distribution with `rsample` and any cost: the score function, with a small network of
// the draw as a control variate. First derivatives only.
//
// It trains the network to lower the variance, so make it once, outside the loop.
//
// Grathwohl, Choi, Wu, Roeder and Duvenaud, "Backpropagation through the Void", 2018.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Lax final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
    int64_t hidden = 32;
    double learning_rate = 0.01;
  };

  explicit Lax(int64_t samples = 1) : Lax(Options{.samples = samples}) {}
  explicit Lax(Options options);

  Draw draw(const Site& site) const override;

 private:
  Options options_;
};

}  // namespace aleator
