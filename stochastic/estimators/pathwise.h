// The reparameterisation estimator: the gradient flows through the draw itself.
//
// It is unbiased only if the costs are continuous in the draw. A cost that the draw reaches only
// through steps, such as `z > 0`, throws; a step beside a smooth path goes unnoticed.
//
// Kingma and Welling, "Auto-Encoding Variational Bayes", 2014.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Pathwise final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
  };

  explicit Pathwise(int64_t samples = 1);
  explicit Pathwise(Options options) : Pathwise(options.samples) {}

  // Not a discrete distribution, whose `rsample` could only be a biased, straight-through one.
  static bool fits(const Distribution& distribution) {
    return distribution.has_rsample() && distribution.support_kind() != SupportKind::kDiscrete;
  }

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
