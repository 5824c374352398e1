// `Enumerate`'s answers, by variable elimination: a chain takes time linear in its length.
//
//   for (int64_t t = 0; t < steps; ++t) {
//     z = graph.sample("z", Categorical::from_logits(transitions.index({z})), Marginalize());
//     graph.observe("x", Normal(means.index({z}), 1), x[t]);
//   }
//   graph.add_cost("nll", -graph.log_marginal());
//
// The value has only the plate of its own outcomes, and whatever you compute from several such
// values is a table over all of them. So give each step's cost or evidence to the graph by itself,
// and `merge` a running state.
//
// Obermeyer et al., "Tensor Variable Elimination for Plated Factor Graphs", 2019.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Marginalize final : public Estimator {
 public:
  Draw draw(const Site& site) const override;
};

}  // namespace aleator
