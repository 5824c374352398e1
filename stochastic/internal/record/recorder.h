// Puts a site in the record, once it has passed every handler.
#pragma once

#include "aleator/stochastic/internal/record/graph_state.h"

namespace aleator::internal {

// Each returns what the model gets. They are in draws.cc, observations.cc, costs.cc and losses.cc.
at::Tensor record_draw(GraphState& graph, const Site& request);
at::Tensor record_observation(GraphState& graph, const Site& site);
// Before anything of the cost is kept, `check` sees it whole, with the dependence of its value
// alone, and any plate along which that is centred.
using CheckCost = c10::function_ref<void(const CostRecord&, const Dependence& own,
                                         const std::optional<Plate>& centred)>;
at::Tensor record_cost(GraphState& graph, const Site& site, CheckCost check);
at::Tensor record_loss(GraphState& graph, const Site& site);

// For a cost or a loss. The second returns a copy of its value, which the caller has locked, in at
// least float32.
void check_open(const GraphState& graph, const Site& site);
at::Tensor scalar_for_the_record(const Site& site);

// Gives a draw its score.
void set_log_prob(GraphState& graph, DrawRecord& draw, const at::Tensor& log_prob);

// The value that a handler gave a draw, over the plates that the draw would have had.
at::Tensor fixed_value(const Site& site);

// Makes `value`, which was computed from noise, a pathwise draw. Returns its dependence.
Dependence record_noise(GraphState& graph, const at::Tensor& value, Found found);

void check_finite(std::string_view operation, const std::string& name, const at::Tensor& cost);

// Makes the costs depend on the given draws that came after them. Call it before reading them.
void settle_costs(Record& record);

}  // namespace aleator::internal
