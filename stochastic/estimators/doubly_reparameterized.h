// DReG, for a continuous draw in an importance-weighted bound. With `Pathwise`, the signal in the
// gradient of the draw's own parameters fades as samples are added; with this, it grows.
//
//   at::Tensor z = graph.sample("z", q, DoublyReparameterized(8));
//   at::Tensor log_weight = log_joint(x, z) - graph.log_prob(z);
//   graph.add_cost("bound", -log_mean_exp(log_weight, graph.plate_of(z)));
//
// It is `Pathwise` with a control variate, which swaps the score of q in the log-weights for its
// reparameterised form, at the price of one more backward pass from them to the draw. So do not
// detach q's parameters yourself. The bound may be scaled, added to and summed over data on its way
// to a cost; any other cost gets the gradient of `Pathwise`. A later draw of this kind whose
// parameters have the plate is made once for each of its samples. First derivatives only.
//
// Tucker, Lawson, Gu and Maddison, "Doubly Reparameterized Gradient Estimators for Monte Carlo
// Objectives", 2019.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class DoublyReparameterized final : public Estimator {
 public:
  struct Options {
    int64_t samples = 4;
  };

  explicit DoublyReparameterized(int64_t samples = 4)
      : samples_(internal::at_least(1, "DoublyReparameterized", "samples", samples)) {}
  explicit DoublyReparameterized(Options options) : DoublyReparameterized(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
