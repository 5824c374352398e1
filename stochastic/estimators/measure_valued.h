// Measure-valued derivatives.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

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
class MeasureValued final : public Sampling<MeasureValued, Guarantee::kAnyCost> {
 public:
  // `samples` is how many independent samples to draw.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
