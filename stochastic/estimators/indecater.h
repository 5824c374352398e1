// Exact sums over one variable at a time.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// IndeCateR: for each sample and each variable, the exact sum over that variable's classes with the
// others held fixed. A sample takes `1 + variables * (classes - 1)` evaluations. With several
// variables, it gives first derivatives only.
//
// `Graph::sample` throws unless the distribution has a finite support.
//
// De Smet, Sansone and Zuidberg Dos Martires, "Differentiable Sampling of Categorical Distributions
// Using the CatLog-Derivative Trick", 2023.
class Indecater final : public Sampling<Indecater, Guarantee::kAnyCost> {
 public:
  // `samples` is how many independent samples to draw.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
