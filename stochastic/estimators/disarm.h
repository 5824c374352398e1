// The antithetic estimator to prefer for binary variables.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// DisARM: `Arm` with its uniform noise integrated out, so never with more variance. It gives first
// derivatives only.
//
// `Graph::sample` throws unless each variable has two values.
//
// Dong, Mnih and Tucker, "DisARM: An Antithetic Gradient Estimator for Binary Latent Variables",
// 2020.
class DisArm final : public Estimator {
 public:
  // The settings of `DisArm`.
  struct Options {
    // How many antithetic pairs to draw. The plate is twice as large.
    int64_t samples = 1;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit DisArm(int64_t samples = 1)
      : samples_(internal::at_least(1, "DisArm", "samples", samples)) {}
  // Does the same, from `options`.
  explicit DisArm(Options options) : DisArm(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
