// Small models in plain torch code, and their exact gradients, found with no part of Aleator.
#pragma once

#include "tests/support/exact.h"

namespace aleator::test {

struct Moves {
  // Bernoulli and one-hot draws, from logits.
  std::function<Tensor(const Tensor&)> flip;
  std::function<Tensor(const Tensor&)> choose;
  std::function<void(const Tensor&)> pay;
  // Runs for each element of a batch, and averages the costs.
  std::function<void(const Tensor&, const std::function<void(const Tensor&)>&)> for_each;
};

using Problem = std::function<void(const Tensor& theta, const Moves& moves)>;
const std::map<std::string, Problem>& problems();

// Where they are differentiated: a new leaf.
Tensor start();
// The gradient of the expected cost, and that of the gradient's first element.
Tensor exact_derivatives(const Problem& problem);

// The n-th draw takes estimator `pick(n)`.
Moves moves_in(Graph& graph, std::function<const Estimator&(size_t)> pick);

// `theta` for each of many independent runs, which a graph averages.
Tensor replicated(const Tensor& theta, int64_t runs);

// Checks with more and more runs, until the checker can tell.
::testing::AssertionResult is_unbiased(const std::function<void(Graph&, const Estimator&)>& model,
                                       const Tensor& theta, const Tensor& reference,
                                       const Candidate& candidate, int64_t particles = 1);

}  // namespace aleator::test
