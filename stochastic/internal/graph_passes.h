// What the checker and compiled steps need of a graph beyond its public methods.
#pragma once

#include "aleator/stochastic/internal/objective/gradient.h"

namespace aleator {
class Graph;
}

namespace aleator::internal {

// Another handle to the same record, for a model that may keep its graph.
Graph sharing(const Graph& graph);

// `Graph::backward`, with `instead` to run the backward pass, unless it is null. It
// fills in what `Graph::costs` would return, unless `logged` is null.
at::Tensor backward(const Graph& graph, const Graph::Scaler& scaler, const BackwardPass& instead,
                    Logged* logged = nullptr);

}  // namespace aleator::internal
