// VIMCO, for a cost that is a multiple of the importance-weighted bound:
//
//   at::Tensor z = graph.sample("z", q, Vimco(8));
//   at::Tensor log_weight = log_joint(x, z) - graph.log_prob(z);
//   graph.add_cost("bound", -log_mean_exp(log_weight, graph.plate_of(z)));
//
// A sample's baseline is that cost with its log-weight replaced by the mean of the others'. The
// bound may be scaled, added to and summed over data on its way. With any other cost the gradient
// is noisier, and still unbiased. A later `Vimco` draw whose parameters have the plate is made once
// for each of its samples.
//
// Mnih and Rezende, "Variational Inference for Monte Carlo Objectives", 2016.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Vimco final : public Estimator {
 public:
  struct Options {
    int64_t samples = 4;
  };

  explicit Vimco(int64_t samples = 4)
      : samples_(internal::at_least(2, "Vimco", "samples", samples)) {}
  explicit Vimco(Options options) : Vimco(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
