// REINFORCE without replacement.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// Draws distinct joint outcomes, each weighted by its probability over its chance of being chosen,
// with a baseline from the others. Its weights do not add up to 1, so `UnorderedSet` is usually far
// better, and is never worse.
//
// `Graph::sample` throws unless the distribution has a finite support.
//
// Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.
class WithoutReplacement final : public Sampling<WithoutReplacement, Guarantee::kAnyCost, 4> {
 public:
  // `samples` is the most distinct outcomes to draw.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
