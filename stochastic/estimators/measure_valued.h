// Measure-valued derivatives: a density's derivative is a multiple of the difference of two
// densities, and each variable in turn is drawn from both. A sample takes 1 + variables evaluations
// for a Poisson, and up to 1 + 4 * variables for a Normal. On a finite support it is `Indecater`.
// The costs need not be continuous. First derivatives only.
//
// Pflug, "Optimization of Stochastic Models", 1996. Mohamed, Rosca, Figurnov and Mnih, "Monte Carlo
// Gradient Estimation in Machine Learning", 2020.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class MeasureValued final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
  };

  explicit MeasureValued(int64_t samples = 1)
      : samples_(internal::at_least(1, "MeasureValued", "samples", samples)) {}
  explicit MeasureValued(Options options) : MeasureValued(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
