// A learned control variate for continuous draws.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// LAX: the score function, with a small network of the draw as a control variate. The costs need
// not be continuous. It gives first derivatives only.
//
// It trains the network to lower the variance, so make it once, outside the loop.
//
// `Graph::sample` throws unless the distribution is continuous, has `rsample` and has a fixed
// support.
//
// Grathwohl, Choi, Wu, Roeder and Duvenaud, "Backpropagation through the Void", 2018.
class Lax final : public Estimator {
 public:
  // The settings of `Lax`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
    // The width of the network's hidden layer.
    int64_t hidden = 32;
    // The learning rate of the network's own Adam.
    double learning_rate = 0.01;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit Lax(int64_t samples = 1) : Lax(Options{.samples = samples}) {}
  // Makes the estimator. Throws if `samples` or `hidden` is less than 1, or if `learning_rate` is
  // negative.
  explicit Lax(Options options);

  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }

 private:
  Options options_;
};

}  // namespace aleator
