// Straight-through: exact draws of a Bernoulli or OneHotCategorical, with the gradient of their
// probabilities. Biased, unless the costs are linear in the draw.
//
// Bengio, Leonard and Courville, "Estimating or Propagating Gradients Through Stochastic Neurons
// for Conditional Computation", 2013.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class StraightThrough final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
  };

  explicit StraightThrough(int64_t samples = 1)
      : samples_(internal::at_least(1, "StraightThrough", "samples", samples)) {}
  explicit StraightThrough(Options options) : StraightThrough(options.samples) {}

  Draw draw(const Site& site) const override;
  bool biased() const override { return true; }

 private:
  int64_t samples_;
};

}  // namespace aleator
