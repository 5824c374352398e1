// Gradients of simulators with large counts.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// Returns the exact draw `x`, with the derivative `x * d log(mean)`, through `total_count` too. The
// costs need a differentiable path to the counts. It gives first derivatives only.
//
//   const at::Tensor chance = 1 - (-beta * infected / population).exp();
//   at::Tensor ill = graph.sample("ill", Binomial::from_probs(susceptible, chance), Smoothed());
//
// It is biased, unless costs and means are linear in the counts and no mean is 0: it misses the
// derivative of the chance that a count dies out, and of any other effect of a count's spread.
// docs/simulators.md is the guide.
//
// `Graph::sample` throws unless the distribution is a `Binomial`, `Poisson`, `Geometric`,
// `NegativeBinomial` or `Multinomial`.
//
// It smooths the stochastic derivatives of Arya, Schauer, Schafer and Rackauckas, "Automatic
// Differentiation of Programs with Discrete Randomness", 2022.
class Smoothed final : public Sampling<Smoothed, Guarantee::kNone> {
 public:
  // `samples` is how many independent samples to draw.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
