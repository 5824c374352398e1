// The estimator for continuous draws in an importance-weighted bound.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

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
class DoublyReparameterized final
    : public Sampling<DoublyReparameterized, Guarantee::kSmoothCosts, 4> {
 public:
  // `samples` is how many samples the bound has.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
