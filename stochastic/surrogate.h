// Turns a graph's draws and costs into one differentiable scalar. See Note [Estimators].
#pragma once

#include "aleator/stochastic/estimator.h"
#include "aleator/wrapper/tracked/dependence.h"

namespace aleator::internal {

// A source's `index` is its place among these.
struct DrawRecord {
  PlateSet plates;
  at::Tensor log_prob;
  decltype(Draw::correction) correction;
  bool differentiates_credits;
};

struct CostRecord {
  at::Tensor value;
  Dependence dependence;
};

at::Tensor build_surrogate(const std::vector<DrawRecord>& draws,
                           const std::vector<CostRecord>& costs);

}  // namespace aleator::internal
