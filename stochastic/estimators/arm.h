// Augment-REINFORCE-merge.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// ARM, for binary variables: the difference in cost within antithetic pairs. It gives first
// derivatives only.
//
// `Graph::sample` throws unless each variable has two values.
//
// Yin and Zhou, "ARM: Augment-REINFORCE-Merge Gradient for Stochastic Binary Networks", 2019.
class Arm final : public Sampling<Arm, Guarantee::kAnyCost> {
 public:
  // `samples` is how many antithetic pairs to draw. The plate is twice as large.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
