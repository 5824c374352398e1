// What a `Critic` gives the objective, and the advantages that follow from it.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator::internal {

// It serves as a `Draw::baseline`, where the objective knows it. It needs each step's own cost and
// the next step's value, which credits do not hold, so calling it throws.
struct CriticEstimate {
  [[noreturn]] at::Tensor operator()(c10::ArrayRef<Credit> credits) const;

  // Whether its advantage is the cost to go less `value`, so that it is a baseline and no more.
  bool only_subtracts() const {
    return discount == 1 && gae_lambda == 1 && !bootstrap.defined() && !terminated.defined() &&
           !truncated.defined();
  }

  // Scalars for each sample, with no dependence. All but the first may be undefined.
  at::Tensor value;
  at::Tensor bootstrap;
  at::Tensor terminated;
  at::Tensor truncated;
  double discount;
  double gae_lambda;
  double loss_weight;
};

// These are the sequences of steps.h. Those that a critic or a draw may lack may be undefined.
struct Rollout {
  at::Tensor costs;
  // A scalar: what the costs that belong to no step add up to.
  at::Tensor final_cost;
  at::Tensor alive;
  // With its tensors as sequences.
  CriticEstimate critic;
};

struct Advantages {
  at::Tensor values;
  // How much of the next step's advantage each one includes.
  at::Tensor carry;
  // A scalar of value 0, with the gradient of the critic's loss; undefined if it has none.
  at::Tensor loss;
};

// Generalized advantage estimation (Schulman et al., 2016). A masked step is skipped: its cost goes
// to the step before it, and the value after that step is the next one that is not masked.
Advantages estimate_advantages(const Rollout& rollout);

}  // namespace aleator::internal
