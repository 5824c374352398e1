// The pass that holds a graph's record to Note [Gradient law]. It reads each cost as that is added,
// so that a message comes at the user's line, and the rest when the record is finished.
#pragma once

#include "aleator/stochastic/internal/record/graph_state.h"

namespace aleator::internal {

// `own` is the dependence of the cost's value alone, without control flow, masks and given draws.
// `centred` is any plate along which it averages to 0 by the way that it was computed.
void audit_cost(GraphState& graph, const CostRecord& cost, const Dependence& own,
                const std::optional<Plate>& centred);

// What the record is about to be read for: its value, a gradient that may be taken, or one that is.
enum class Purpose : uint8_t { kValue, kSurrogate, kBackward };
void audit_record(GraphState& graph, Purpose purpose);

}  // namespace aleator::internal
