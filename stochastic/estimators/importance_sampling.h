// Importance sampling: draws from a proposal, weighted by the ratio of the two densities, with a
// leave-one-out baseline. The proposal gets no gradient. It must be able to draw all that the
// distribution can: a gap that is found throws, but a continuous one is only probed by sampling.
//
// Glynn and Iglehart, "Importance Sampling for Stochastic Simulations", 1989.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class ImportanceSampling final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
  };

  // The proposal's draws have the shape of the distribution's, or its last dimensions.
  explicit ImportanceSampling(AnyDistribution proposal, int64_t samples = 1);
  ImportanceSampling(AnyDistribution proposal, Options options)
      : ImportanceSampling(std::move(proposal), options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  AnyDistribution proposal_;
  int64_t samples_;
};

}  // namespace aleator
