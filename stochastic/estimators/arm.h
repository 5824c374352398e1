// Augment-REINFORCE-merge.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// ARM, for binary variables: the difference in cost within antithetic pairs. It gives first
// derivatives only.
//
// `Graph::sample` throws unless each variable has two values.
//
// Yin and Zhou, "ARM: Augment-REINFORCE-Merge Gradient for Stochastic Binary Networks", 2019.
class Arm final : public Estimator {
 public:
  // The settings of `Arm`.
  struct Options {
    // How many antithetic pairs to draw. The plate is twice as large.
    int64_t samples = 1;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit Arm(int64_t samples = 1) : samples_(internal::at_least(1, "Arm", "samples", samples)) {}
  // Does the same, from `options`.
  explicit Arm(Options options) : Arm(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
