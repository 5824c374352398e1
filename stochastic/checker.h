// Measures estimators on your own model: is each unbiased, and what does its gradient cost?
//
//   const auto model = [&](Graph& graph, const Estimator& estimator) {
//     graph.add_cost("cost", f(graph.sample("z", Bernoulli::from_logits(logits), estimator)));
//   };
//   std::cout << check_estimators(model, {logits}, {ScoreFunction(2), DisArm(), ReinMax()});
//
// With no list, it tries all that fit, and `best` names the one to use.
//
// It leaves each parameter's `grad()` alone, and draws from torch's default generator. Estimators
// that learn go on learning while they are measured.
#pragma once

#include "aleator/stochastic/checker_types.h"

namespace aleator {

// `model` adds its draws and costs to the graph, using the estimator for the draws to be tested.
CheckReport check_estimators(const std::function<void(Graph&, const Estimator&)>& model,
                             const std::vector<at::Tensor>& parameters,
                             const std::vector<Candidate>& candidates,
                             const CheckOptions& options = {});
// The same, for all of the library's estimators that fit the model.
CheckReport check_estimators(const std::function<void(Graph&, const Estimator&)>& model,
                             const std::vector<at::Tensor>& parameters,
                             std::nullopt_t candidates = std::nullopt,
                             const CheckOptions& options = {
                                 .particles = CheckOptions::kChooseParticles});

}  // namespace aleator
