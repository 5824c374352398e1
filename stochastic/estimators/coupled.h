// Gradients of long chains of small choices.
#pragma once

#include "aleator/stochastic/estimator.h"
#include "aleator/stochastic/estimator_tools.h"

namespace aleator {

// Runs alternatives, called lanes, beside each run of the model. A lane shares the run's noise and
// has one draw changed, so its costs show what that change does. It is unbiased, and one backward
// pass serves any number of parameters. It gives first derivatives only.
//
//   for (int step = 0; step < 100; ++step) {
//     const Bernoulli coin = Bernoulli::from_probs((-x / theta).exp());
//     x = merge(x + 2 * graph.sample("up", coin, Coupled()) - 1);
//   }
//   graph.add_cost("distance", x.square());
//
// Values get a plate of size `lanes + 1`, whose index 0 is the run itself, and an older value
// follows the lanes when it meets a newer one. The graph's costs are those of the run alone.
//
// `Graph::sample` throws unless the distribution is a `Bernoulli`, `Categorical`,
// `OneHotCategorical`, `Binomial`, `Poisson` or `Geometric`. It also throws if the draw depends on
// a marginalized one, if a `total_count` has a gradient, or if a count is so large that its dtype
// lacks the next one. docs/simulators.md is the guide.
//
// Arya, Schauer, Schafer and Rackauckas, "Automatic Differentiation of Programs with Discrete
// Randomness", 2022.
class Coupled final : public Estimator {
 public:
  // The settings of `Coupled`.
  struct Options {
    // How many alternatives go beside each run.
    int64_t lanes = 1;
  };

  // Makes the estimator with this many `lanes`. Throws if that is less than 1.
  explicit Coupled(int64_t lanes = 1) : lanes_(ext::at_least(1, "Coupled", "lanes", lanes)) {}
  // Does the same, from `options`.
  explicit Coupled(Options options) : Coupled(options.lanes) {}

  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }

 private:
  int64_t lanes_;
};

}  // namespace aleator
