// Draws from another distribution.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// Importance sampling: draws from a proposal, weighted by the ratio of the two densities, with a
// leave-one-out baseline. The proposal gets no gradient, and must be able to draw all that the
// distribution can.
//
// `Graph::sample` throws if it finds a gap in the proposal, though it only probes a continuous one
// by sampling. It also throws if the support moves with the parameters, or unless the proposal's
// draws have the shape of the distribution's, or its last dimensions.
//
// Glynn and Iglehart, "Importance Sampling for Stochastic Simulations", 1989.
class ImportanceSampling final : public Estimator {
 public:
  // The settings of `ImportanceSampling`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
  };

  // Makes the estimator with this many `samples` from `proposal`. Throws if that is less than 1.
  explicit ImportanceSampling(AnyDistribution proposal, int64_t samples = 1);
  // Does the same, from `options`.
  ImportanceSampling(AnyDistribution proposal, Options options)
      : ImportanceSampling(std::move(proposal), options.samples) {}

  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }

 private:
  AnyDistribution proposal_;
  int64_t samples_;
};

}  // namespace aleator
