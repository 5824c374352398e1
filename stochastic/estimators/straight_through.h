// The straight-through estimator.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// Makes exact draws with the gradient of their probabilities. It is biased, unless the costs are
// linear in the draw. It gives first derivatives only.
//
// `Graph::sample` throws unless the distribution is a `Bernoulli` or a `OneHotCategorical`.
//
// Bengio, Leonard and Courville, "Estimating or Propagating Gradients Through Stochastic Neurons
// for Conditional Computation", 2013.
class StraightThrough final : public Sampling<StraightThrough, Guarantee::kNone> {
 public:
  // `samples` is how many independent samples to draw.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
