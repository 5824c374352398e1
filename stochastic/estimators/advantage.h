// Advantages that were worked out beforehand.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator {

// A baseline that brings each step's advantage, in place of the graph's own. The draw is then
// credited with no cost, and the graph needs none. It is biased, since it takes your word.
//
//   graph.score("action", policy, action,
//               {.baseline = Advantage(advantage), .behavior_log_prob = old, .clip = 0.2});
//
// With `behavior_log_prob` alone, each step has its own likelihood ratio as a factor.
class Advantage final : public Baseline {
 public:
  // `advantage` is in units of cost, so a good action's is negative, as in what `Graph::advantage`
  // returns. It gets no gradient. Without the ordered plate, it is the same at each step.
  //
  // Throws unless it is one floating-point scalar for each sample. The graph throws unless it has
  // just the draw's other plates, or if it is not finite where it counts.
  explicit Advantage(const at::Tensor& advantage);
};

}  // namespace aleator
