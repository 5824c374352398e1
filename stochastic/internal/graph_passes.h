// What the checker and compiled steps need of a graph beyond its public methods.
#pragma once

#include "aleator/stochastic/internal/objective/gradient.h"

namespace aleator {
class Graph;
}

namespace aleator::internal {

// The estimator of a draw that was given none.
const Estimator& default_estimator(const Distribution& distribution);

// `Graph::backward`, with `instead` to run the backward pass, unless it is null.
at::Tensor backward(const Graph& graph, const BackwardPass& instead);

}  // namespace aleator::internal
