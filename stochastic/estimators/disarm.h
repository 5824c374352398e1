// The antithetic estimator to prefer for binary variables.
#pragma once

#include "aleator/stochastic/estimators/sampling.h"

namespace aleator {

// DisARM: `Arm` with its uniform noise integrated out, so never with more variance. It gives first
// derivatives only.
//
// `Graph::sample` throws unless each variable has two values.
//
// Dong, Mnih and Tucker, "DisARM: An Antithetic Gradient Estimator for Binary Latent Variables",
// 2020.
class DisArm final : public Sampling<DisArm, Guarantee::kAnyCost> {
 public:
  // `samples` is how many antithetic pairs to draw. The plate is twice as large.
  using Sampling::Sampling;

  Draw draw(const Site& site) const override;
};

}  // namespace aleator
