// `Graph::score`: a draw that was made elsewhere.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator::internal {

// The arguments of `Graph::score`, which outlive the call.
struct GivenDraw {
  const at::Tensor& value;
  const Baseline& baseline;
  const at::Tensor& behavior_log_prob;
  std::optional<double> clip;
};

at::Tensor score_given(GraphState& graph, const std::string& name, const Distribution& distribution,
                       const GivenDraw& draw);

}  // namespace aleator::internal
