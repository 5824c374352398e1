// The estimator to prefer for samples without replacement.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// The unordered-set estimator: distinct joint outcomes, weighted by the chance that each was drawn
// first, with a baseline from the others. It is exact once the samples cover the support.
//
// `Graph::sample` throws unless the distribution has a finite support.
//
// Kool, van Hoof and Welling, "Estimating Gradients for Discrete Random Variables by Sampling
// without Replacement", 2020.
class UnorderedSet final : public Sampling<UnorderedSet, Guarantee::kAnyCost, 4> {
 public:
  // `samples` is the most distinct outcomes to draw.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
