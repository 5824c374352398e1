// Puts a site in the record, once it has passed every handler.
#pragma once

#include "aleator/stochastic/internal/record/graph_state.h"

namespace aleator::internal {

// Each returns what the model gets. They are in draws.cc, observations.cc and costs.cc.
at::Tensor record_draw(GraphState& graph, const Site& request);
at::Tensor record_observation(GraphState& graph, const Site& site);
// Before anything of the cost is kept, `check` sees it whole, with the dependence of its value
// alone, and any plate along which that is centred.
using CheckCost = c10::function_ref<void(const CostRecord&, const Dependence& own,
                                         const std::optional<Plate>& centred)>;
at::Tensor record_cost(GraphState& graph, const Site& site, CheckCost check);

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
