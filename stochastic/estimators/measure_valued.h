// Measure-valued derivatives.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// A density's derivative is a multiple of the difference of two densities, and this estimator draws
// each variable in turn from both. A sample takes `1 + variables` evaluations for a Poisson, and up
// to `1 + 4 * variables` for a Normal. On a finite support it is `Indecater`. The costs need not be
// continuous. It gives first derivatives only.
//
// `Graph::sample` throws unless the distribution is a `Poisson` or a `Normal`, or has a finite
// support.
//
// Pflug, "Optimization of Stochastic Models", 1996. Mohamed, Rosca, Figurnov and Mnih, "Monte Carlo
// Gradient Estimation in Machine Learning", 2020.
class MeasureValued final : public Estimator {
 public:
  // The settings of `MeasureValued`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit MeasureValued(int64_t samples = 1)
      : samples_(internal::at_least(1, "MeasureValued", "samples", samples)) {}
  // Does the same, from `options`.
  explicit MeasureValued(Options options) : MeasureValued(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
