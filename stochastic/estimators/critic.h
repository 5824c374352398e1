// The baseline of actor-critic methods.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator {

// A baseline from your own prediction of the cost to go, with generalized advantage estimation.
//
//   const Plate time("time", steps, {.ordered = true});
//   const Critic critic(wrap(values, time), {.discount = 0.99, .gae_lambda = 0.95});
//   const auto policy = Categorical::from_logits(wrap(logits, time));
//   graph.score("action", policy, wrap(actions, time), critic);
//   graph.add_cost("reward", -wrap(rewards, time));
//
// Its steps are those of the draw's ordered plate. Masked steps are skipped, and a cost without
// that plate comes at the end of each episode. The steps may also be a loop of draws of one name,
// each with a new `Critic` of the same discount, `gae_lambda` and `loss_weight`; a cost then
// belongs to the last draw before it. Advantages are not normalised. docs/policies.md is the guide.
//
// Schulman et al., "High-Dimensional Continuous Control Using Generalized Advantage Estimation",
// 2016.
class Critic final : public Baseline {
 public:
  // The settings of `Critic`. Each tensor is one scalar for each sample, or undefined. The gradient
  // is biased unless `discount` and `gae_lambda` are 1 and there is no `bootstrap`.
  struct Options {
    // The factor, from 0 to 1, by which each step discounts the costs after it.
    double discount = 1;
    // GAE's lambda, from 0 for one step and then the prediction, to 1 for all the steps to come.
    double gae_lambda = 1;

    // The value after the last step, unless that step is masked; by default 0. If it has the
    // ordered plate, it is the value of the state that each step reached, and counts at the last
    // step and where `truncated`.
    at::Tensor bootstrap;

    // The prediction gets the gradient of this times its squared error, summed over the steps. Its
    // target is the prediction plus the advantage. Logged costs leave that loss out.
    double loss_weight = 0.5;
    // True at a step that ends its episode with nothing to come, masked or not. The next step
    // starts another episode, so a row may hold several.
    at::Tensor terminated;
    // True at a step where the episode was cut short, with `bootstrap` to come. The next step
    // starts another episode.
    at::Tensor truncated;
  };

  // Makes an unbiased baseline from `value`, with the default options.
  explicit Critic(const at::Tensor& value) : Critic(value, Options()) {}

  // Makes a baseline from `value`, your prediction of the cost to go. `value` must not depend on
  // the step's own draw, or on a later one.
  //
  // Throws if a tensor is not one scalar for each sample, floating-point or, for the two flags,
  // boolean; if a number is out of range; or if `truncated` comes without `bootstrap`. The graph
  // throws if a tensor has a plate that the draw lacks, if a flag lacks the draw's ordered plate,
  // if a cost lacks or mixes another plate of the draw, if a value that counts is not finite, or if
  // the draw depends on a marginalized one.
  Critic(const at::Tensor& value, const Options& options);
};

}  // namespace aleator
