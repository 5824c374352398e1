// Turns a graph's draws and costs into one differentiable scalar. See Note [Estimators].
#pragma once

#include "aleator/stochastic/records.h"

namespace aleator::internal {

at::Tensor build_surrogate(const std::vector<DrawRecord>& draws,
                           const std::vector<CostRecord>& costs);

}  // namespace aleator::internal
