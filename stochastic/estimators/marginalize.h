// Exact expectations over chains, trees and mixtures.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// Gives the answers of `Enumerate` by variable elimination, so that a chain takes time linear in
// its length.
//
//   for (int64_t t = 0; t < steps; ++t) {
//     z = graph.sample("z", Categorical::from_logits(transitions.index({z})), Marginalize());
//     graph.observe("x", Normal(means.index({z}), 1), x[t]);
//   }
//   graph.add_cost("nll", -graph.log_marginal());
//
// The value has only the plate of its own outcomes, and whatever you compute from several such
// values is a table over all of them. So give each step's cost or evidence to the graph by itself,
// and `merge` a running state. A draw with batch dimensions is one joint outcome: hide them as a
// plate to sum each out alone. docs/structured.md is the guide.
//
// `Graph::sample` throws unless the distribution has a finite support, or if its table would pass
// the graph's `max_elements`. Below a marginalized draw, `Rebar`, `Critic`, `Standardized` and
// `Graph::score` throw.
//
// Obermeyer et al., "Tensor Variable Elimination for Plated Factor Graphs", 2019.
class Marginalize final : public Estimator {
 public:
  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }
};

}  // namespace aleator
