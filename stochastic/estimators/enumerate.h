// Exact expectations over few outcomes.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// The exact expectation: every outcome, on a plate weighted by its probability.
//
// A draw with batch dimensions is one joint outcome, so three Bernoullis have eight. Plates of data
// do not multiply the outcomes: each datum has its own weights.
//
// `Graph::sample` throws unless the distribution has a finite support, or if the outcomes would
// pass the graph's `max_elements`.
class Enumerate final : public Estimator {
 public:
  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }
};

}  // namespace aleator
