// Warnings of slips in how a graph was put together, which give a gradient of something else.
#pragma once

#include "aleator/stochastic/internal/graph_state.h"

namespace aleator::internal {

// Call it before a gradient is taken.
void warn_of_slips(const GraphState& graph, const char* operation);

}  // namespace aleator::internal
