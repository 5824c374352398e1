// For chains of small choices: Bernoulli, Categorical, OneHotCategorical, Binomial, Poisson and
// Geometric. Beside each run of the model go `lanes` alternatives that share its noise, each with
// one draw changed. Unbiased, and one backward pass serves any number of parameters.
//
//   for (int step = 0; step < 100; ++step) {
//     const at::Tensor up = graph.sample("up", Bernoulli::from_probs((-x / theta).exp()),
//     Coupled()); x = merge(x + 2 * up - 1);
//   }
//
// Arya, Schauer, Schafer and Rackauckas, "Automatic Differentiation of Programs with Discrete
// Randomness", 2022.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Coupled final : public Estimator {
 public:
  struct Options {
    int64_t lanes = 1;
  };

  explicit Coupled(int64_t lanes = 1) : lanes_(internal::at_least(1, "Coupled", "lanes", lanes)) {}
  explicit Coupled(Options options) : Coupled(options.lanes) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t lanes_;
};

}  // namespace aleator
