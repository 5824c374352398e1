// Turns a graph's draws and costs into one differentiable scalar. See Note [Estimators].
#pragma once

#include "aleator/stochastic/records.h"

namespace aleator::internal {

void check_finite(std::string_view operation, const std::string& name, const at::Tensor& cost);

// The part of the surrogate that subtracts this baseline from the draw's credits.
at::Tensor baseline_term(const DrawRecord& draw, const at::Tensor& baseline,
                         c10::ArrayRef<Credit> credits);

at::Tensor build_surrogate(const std::vector<DrawRecord>& draws,
                           const std::vector<CostRecord>& costs);

}  // namespace aleator::internal
