// A graph's evidence, and the questions that it answers. `Graph` says what each is.
#pragma once

#include "aleator/stochastic/internal/graph_state.h"

namespace aleator::internal {

void observe(GraphState& graph, const std::string& name, const Distribution& distribution,
             const at::Tensor& value);
void add_factor(GraphState& graph, const std::string& name, const at::Tensor& log_weight);

at::Tensor log_marginal(GraphState& graph);
at::Tensor posterior(GraphState& graph, const at::Tensor& z);
using Outcomes = std::map<std::string, std::vector<at::Tensor>>;
Outcomes decode(GraphState& graph);
Outcomes sample_posterior(GraphState& graph);

// Before a gradient: warns of evidence that no answer has taken in.
void check_evidence_used(GraphState& graph, std::string_view operation);

}  // namespace aleator::internal
