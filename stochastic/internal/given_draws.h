// `Graph::score`: a draw that was made elsewhere.
#pragma once

#include "aleator/stochastic/graph.h"

namespace aleator::internal {

at::Tensor score_given(GraphState& graph, const std::string& name, const Distribution& distribution,
                       const at::Tensor& value, const Graph::ScoreOptions& options);

}  // namespace aleator::internal
