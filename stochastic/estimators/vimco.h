// The estimator for discrete draws in an importance-weighted bound.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// VIMCO: the score function, for a cost that is a multiple of the importance-weighted bound.
//
//   at::Tensor z = graph.sample("z", q, Vimco(8));
//   at::Tensor log_weight = log_joint(x, z) - graph.log_prob(z);
//   graph.add_cost("bound", -log_mean_exp(log_weight, graph.plate_of(z)));
//
// A sample's baseline is that cost with its log-weight replaced by the mean of the others'. The
// bound may be scaled, added to and summed over data on its way to a cost. After any other step the
// gradient is noisier, and still unbiased. A later `Vimco` draw whose parameters have the plate is
// made once for each of its samples.
//
// `Graph::sample` throws if the support moves with the parameters. Taking the gradient throws if no
// `log_mean_exp` or `logsumexp` was taken over the plate.
//
// Mnih and Rezende, "Variational Inference for Monte Carlo Objectives", 2016.
class Vimco final : public Sampling<Vimco, Guarantee::kAnyCost, 4, 2> {
 public:
  // `samples` is how many samples the bound has.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
