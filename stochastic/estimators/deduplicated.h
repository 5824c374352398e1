// The score function, without repeated samples.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// The score function with a leave-one-out baseline, where samples that are equal are evaluated once
// and weighted by their number. The plate is as large as the most distinct samples that any index
// of the other plates has.
//
// `Graph::sample` throws unless the distribution is discrete.
//
// Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.
class Deduplicated final : public Sampling<Deduplicated, Guarantee::kAnyCost, 4> {
 public:
  // `samples` is how many samples to draw, counting equal ones.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
