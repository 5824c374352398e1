// A learned control variate for discrete draws.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// RELAX: the score function, with a small network of a relaxed draw as a control variate. It takes
// any cost. It gives first derivatives only.
//
// It trains the network to lower the variance, so make it once, outside the loop.
//
// `Graph::sample` throws unless the distribution has a finite support.
//
// Grathwohl, Choi, Wu, Roeder and Duvenaud, "Backpropagation through the Void", 2018.
class Relax final : public Estimator {
 public:
  // The settings of `Relax`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
    // The width of the network's hidden layer.
    int64_t hidden = 32;
    // The learning rate of the network's own Adam.
    double learning_rate = 0.01;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit Relax(int64_t samples = 1) : Relax(Options{.samples = samples}) {}
  // Makes the estimator. Throws if `samples` or `hidden` is less than 1, or if `learning_rate` is
  // negative.
  explicit Relax(Options options);

  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }

 private:
  Options options_;
};

}  // namespace aleator
