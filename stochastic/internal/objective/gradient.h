// The two ways to differentiate Note [Objective].
#pragma once

#include "aleator/stochastic/internal/objective/logged.h"
#include "aleator/stochastic/internal/objective/objective.h"

namespace aleator::internal {

// The objective itself, as a plain scalar, whose derivatives of every order are right.
at::Tensor build_surrogate(const Objective& objective);

using LossScaler = std::function<at::Tensor(const at::Tensor&)>;
using BackwardPass = std::function<void(const std::vector<at::Tensor>& roots,
                                        const std::vector<at::Tensor>& gradients)>;

// Back-propagates the surrogate's first derivative without building it, and returns its value. To
// first order, dice(draws) is 1 plus their scores, so each score just multiplies that draw's
// downstream costs, less its baseline.
// With a pass to run `instead`, it leaves the leaves' gradients alone. `scaler` is as for
// `Graph::backward`. It fills in `logged`, unless that is null.
at::Tensor back_propagate(const Objective& objective, const LossScaler& scaler,
                          const BackwardPass& instead, Logged* logged);

}  // namespace aleator::internal
