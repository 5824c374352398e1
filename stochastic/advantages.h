// Generalized advantage estimation, for rules of advantages.
#pragma once

#include "aleator/stochastic/credit.h"

namespace aleator::ext {

// Returns the advantages and the loss of `Critic`, which describes the arguments. The rollout's
// inputs are "value" and, if there are any, "bootstrap", "terminated" and "truncated". A masked
// step is skipped: its cost goes to the step before it, and the value after that step is the next
// one that is not masked.
Advantages generalized_advantages(const Rollout& rollout, double discount, double gae_lambda,
                                  double loss_weight);

}  // namespace aleator::ext
