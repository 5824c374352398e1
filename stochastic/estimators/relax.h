// RELAX, for any finite support and any cost: the score function, with a small network of a relaxed
// draw as a control variate. First derivatives only.
//
// It trains the network to lower the variance, so make it once, outside the loop.
//
// Grathwohl, Choi, Wu, Roeder and Duvenaud, "Backpropagation through the Void", 2018.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Relax final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
    int64_t hidden = 32;
    double learning_rate = 0.01;
  };

  explicit Relax(int64_t samples = 1) : Relax(Options{.samples = samples}) {}
  explicit Relax(Options options);

  Draw draw(const Site& site) const override;

 private:
  Options options_;
};

}  // namespace aleator
