// Note [Defaults]
// A draw with no estimator is pathwise if it can be, and stays so unless a cost turns out to jump
// with it. The graph then takes the edge out of autograd's graph by which a gradient would pass
// from the value to the parameters, and gives the draw the score that `ScoreFunction` would have.
#pragma once

#include "aleator/stochastic/internal/record/graph_state.h"

namespace aleator::internal {

const Estimator& default_estimator(const Distribution& distribution);

// Why the draw cannot be scored after all, as a way out; or null.
const char* why_not_scored(const DrawRecord& draw);
// `jump` is the label of the one that makes it necessary.
void score_after_all(GraphState& graph, size_t index, const std::string& jump);

}  // namespace aleator::internal
