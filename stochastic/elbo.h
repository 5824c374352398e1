// The evidence lower bound of a model and a guide.
#pragma once

#include "aleator/stochastic/graph.h"

namespace aleator {

namespace internal {
void add_elbo(Graph& graph, c10::function_ref<void()> model, c10::function_ref<void()> guide);
}

// Runs `guide(graph, inputs...)`, then `model(graph, inputs...)` on the guide's draws, and adds
// minus the evidence lower bound to `graph`, as a cost for each of the model's draws and
// observations.
//
//   Graph graph(16);
//   elbo(graph, model, guide, readings);
//   graph.backward();
//
// Draws are paired by name, and those of one name in order. Each keeps the estimator that the guide
// gave it, and is credited only with the terms that depend on it. The model's other finite draws
// are summed out. Every plate of data is summed, by its `total` or its weights if it has them, and
// a term that lacks the plate counts once. A masked draw's term counts wherever a later term does.
//
// Throws if the model lacks one of the guide's draws, if the guide lacks one of the model's that is
// not finite, or if the two differ in a draw's shape, kind of support or plates of data. Also
// throws if the guide has evidence, if the graph has evidence that no question has taken in, or if
// a term mixes the draws of a minibatch.
template <class Model, class Guide, class... Inputs>
void elbo(Graph& graph, Model&& model, Guide&& guide, const Inputs&... inputs) {
  internal::add_elbo(
      graph, [&] { (void)model(graph, inputs...); }, [&] { (void)guide(graph, inputs...); });
}

}  // namespace aleator
