// A baseline from your own prediction of the cost to go, with generalized advantage estimation.
//
//   const Plate time("time", steps, {.ordered = true});
//   graph.score("action", policy, actions, Critic(value, {.discount = 0.99, .gae_lambda = 0.95}));
//
// Its steps are those of the draw's ordered plate, or else a loop of draws of one name, in which a
// cost belongs to the last draw before it. Make a new one for each draw.
//
// Schulman et al., "High-Dimensional Continuous Control Using Generalized Advantage Estimation",
// 2016.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator {

class Critic final : public Baseline {
 public:
  // Each tensor is one scalar for each sample.
  struct Options {
    // Unless both are 1 and there is no `bootstrap`, the gradient is biased.
    double discount = 1;
    double gae_lambda = 1;
    // The value after the last step, unless that is masked; or else 0. If it has the ordered plate,
    // it is the value after each step, which counts where the step is the last or is `truncated`.
    at::Tensor bootstrap;
    // `value` gets the gradient of this times its squared error, summed over the steps.
    double loss_weight = 0.5;
    // Where a step ends its episode, so that the next one starts another: with nothing to come, or
    // cut short with `bootstrap` to come.
    at::Tensor terminated;
    at::Tensor truncated;
  };

  // `value` must not depend on the step's own draw, or on a later one.
  explicit Critic(const at::Tensor& value) : Critic(value, Options()) {}
  Critic(const at::Tensor& value, const Options& options);
};

}  // namespace aleator
