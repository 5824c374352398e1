// The reparameterisation estimator.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// Lets the gradient flow through the draw itself.
//
// It is unbiased only if the costs are continuous in the draw. A cost that jumps with it, as
// `z > 0` does, throws.
//
// `Graph::sample` throws unless the distribution `fits`.
//
// Kingma and Welling, "Auto-Encoding Variational Bayes", 2014.
class Pathwise final : public Sampling<Pathwise, Guarantee::kSmoothCosts> {
 public:
  // `samples` is how many independent samples to draw.
  using Sampling::Sampling;

  // Returns whether `distribution` has `rsample` and is not discrete. The `rsample` of a discrete
  // one could only be a biased, straight-through one.
  static bool fits(const Distribution& distribution) {
    return distribution.has_rsample() && distribution.support_kind() != SupportKind::kDiscrete;
  }

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
