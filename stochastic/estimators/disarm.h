// DisARM: `Arm` with its uniform noise integrated out, so never with more variance. Each of the
// `samples` is a pair. First derivatives only.
//
// Dong, Mnih and Tucker, "DisARM: An Antithetic Gradient Estimator for Binary Latent Variables",
// 2020.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class DisArm final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
  };

  explicit DisArm(int64_t samples = 1)
      : samples_(internal::at_least(1, "DisArm", "samples", samples)) {}
  explicit DisArm(Options options) : DisArm(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
