// Measures estimators on your own model: is each unbiased, and what does its gradient cost?
#pragma once

#include "aleator/stochastic/checker_types.h"

namespace aleator {

// Measures the bias, variance and time of each of the `candidates`, for the gradient with respect
// to `parameters`. `model` adds its draws and costs to the graph that it is given, and uses the
// given estimator for the draws to be tested.
//
//   const auto model = [&](Graph& graph, const Estimator& estimator) {
//     graph.add_cost("cost", f(graph.sample("z", Bernoulli::from_logits(logits), estimator)));
//   };
//   std::cout << check_estimators(model, {logits}, {ScoreFunction(2), DisArm(), ReinMax()});
//
// It leaves each parameter's `grad()` alone, and draws from torch's default generator. Estimators
// that learn go on learning while they are measured. A candidate under which the model throws is
// reported as `Finding::kRefused`.
//
// Throws if `model` or `parameters` is empty, if a parameter is not a plain, real tensor that
// requires grad, if an option is out of range, if more than one kind of reference is asked for, or
// if no reference gradient can be computed.
CheckReport check_estimators(const std::function<void(Graph&, const Estimator&)>& model,
                             const std::vector<at::Tensor>& parameters,
                             const std::vector<Candidate>& candidates,
                             const CheckOptions& options = {});

// Measures all of the library's estimators that fit the model; the report's `best` is the one to
// use. Each gets 4 samples if the model makes one or two draws, and otherwise one. It throws as
// above, and also if the model ignores the estimator or fails under every one. With
// `options` of your own, set their `particles` to `kChooseParticles` to have those chosen.
//
//   const CheckReport report = check_estimators(model, {logits});
//   std::cout << report.best->name;
CheckReport check_estimators(const std::function<void(Graph&, const Estimator&)>& model,
                             const std::vector<at::Tensor>& parameters,
                             std::nullopt_t candidates = std::nullopt,
                             const CheckOptions& options = {
                                 .particles = CheckOptions::kChooseParticles});

}  // namespace aleator
