// Exact sums over one variable at a time.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// IndeCateR: for each sample and each variable, the exact sum over that variable's classes with the
// others held fixed. A sample takes `1 + variables * (classes - 1)` evaluations. With several
// variables, it gives first derivatives only.
//
// `Graph::sample` throws unless the distribution has a finite support.
//
// De Smet, Sansone and Zuidberg Dos Martires, "Differentiable Sampling of Categorical Distributions
// Using the CatLog-Derivative Trick", 2023.
class Indecater final : public Estimator {
 public:
  // The settings of `Indecater`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit Indecater(int64_t samples = 1)
      : samples_(internal::at_least(1, "Indecater", "samples", samples)) {}
  // Does the same, from `options`.
  explicit Indecater(Options options) : Indecater(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
