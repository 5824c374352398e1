// Gradients of simulators with large counts.
#pragma once

#include "aleator/stochastic/estimator.h"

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
class Smoothed final : public Estimator {
 public:
  // The settings of `Smoothed`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit Smoothed(int64_t samples = 1)
      : samples_(internal::at_least(1, "Smoothed", "samples", samples)) {}
  // Does the same, from `options`.
  explicit Smoothed(Options options) : Smoothed(options.samples) {}

  Draw draw(const Site& site) const override;
  bool biased() const override { return true; }

 private:
  int64_t samples_;
};

}  // namespace aleator
