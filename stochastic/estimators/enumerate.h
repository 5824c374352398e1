// The exact expectation: every outcome, on a plate weighted by its probability.
//
// A draw with batch dimensions is one joint outcome, so three Bernoullis have eight. The graph's
// `max_elements` limits their number. Data plates cost nothing extra: each datum has its own
// weights.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Enumerate final : public Estimator {
 public:
  Draw draw(const Site& site) const override;
};

}  // namespace aleator
