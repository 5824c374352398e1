// The estimator for discrete draws in an importance-weighted bound.
#pragma once

#include "aleator/stochastic/estimator.h"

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
class Vimco final : public Estimator {
 public:
  // The settings of `Vimco`.
  struct Options {
    // How many samples the bound has.
    int64_t samples = 4;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 2.
  explicit Vimco(int64_t samples = 4)
      : samples_(internal::at_least(2, "Vimco", "samples", samples)) {}
  // Does the same, from `options`.
  explicit Vimco(Options options) : Vimco(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
