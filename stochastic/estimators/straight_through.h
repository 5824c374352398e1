// The straight-through estimator.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// Makes exact draws with the gradient of their probabilities. It is biased, unless the costs are
// linear in the draw. It gives first derivatives only.
//
// `Graph::sample` throws unless the distribution is a `Bernoulli` or a `OneHotCategorical`.
//
// Bengio, Leonard and Courville, "Estimating or Propagating Gradients Through Stochastic Neurons
// for Conditional Computation", 2013.
class StraightThrough final : public Estimator {
 public:
  // The settings of `StraightThrough`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit StraightThrough(int64_t samples = 1)
      : samples_(internal::at_least(1, "StraightThrough", "samples", samples)) {}
  // Does the same, from `options`.
  explicit StraightThrough(Options options) : StraightThrough(options.samples) {}

  Draw draw(const Site& site) const override;
  bool biased() const override { return true; }

 private:
  int64_t samples_;
};

}  // namespace aleator
