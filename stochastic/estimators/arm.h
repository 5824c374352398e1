// ARM, for binary variables: the difference in cost within antithetic pairs. Each of the `samples`
// is a pair, so the plate is twice as large. First derivatives only.
//
// Yin and Zhou, "ARM: Augment-REINFORCE-Merge Gradient for Stochastic Binary Networks", 2019.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Arm final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
  };

  explicit Arm(int64_t samples = 1) : samples_(internal::at_least(1, "Arm", "samples", samples)) {}
  explicit Arm(Options options) : Arm(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
