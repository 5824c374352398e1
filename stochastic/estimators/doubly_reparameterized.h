// The estimator for continuous draws in an importance-weighted bound.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// DReG. With `Pathwise`, the signal in the gradient of the draw's own parameters fades as samples
// are added to the bound; with this estimator, it grows. It gives first derivatives only.
//
//   at::Tensor z = graph.sample("z", q, DoublyReparameterized(8));
//   at::Tensor log_weight = log_joint(x, z) - graph.log_prob(z);
//   graph.add_cost("bound", -log_mean_exp(log_weight, graph.plate_of(z)));
//
// It is `Pathwise` with a control variate, which swaps the score of `q` in the log-weights for its
// reparameterised form, at the price of one more backward pass from them to the draw. So do not
// detach the parameters of `q` yourself. The bound may be scaled, added to and summed over data on
// its way to a cost; any other cost gets the gradient of `Pathwise`. A later draw of this kind
// whose parameters have the plate is made once for each of its samples.
//
// `Graph::sample` throws unless the distribution is continuous, has `rsample` and has a fixed
// support.
//
// Tucker, Lawson, Gu and Maddison, "Doubly Reparameterized Gradient Estimators for Monte Carlo
// Objectives", 2019.
class DoublyReparameterized final : public Estimator {
 public:
  // The settings of `DoublyReparameterized`.
  struct Options {
    // How many samples the bound has.
    int64_t samples = 4;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit DoublyReparameterized(int64_t samples = 4)
      : samples_(internal::at_least(1, "DoublyReparameterized", "samples", samples)) {}
  // Does the same, from `options`.
  explicit DoublyReparameterized(Options options) : DoublyReparameterized(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
