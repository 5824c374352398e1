// The score function with a leave-one-out baseline, where samples that are equal are evaluated once
// and weighted by their number. The plate is as large as the most distinct samples that any index
// of the other plates has. For discrete distributions.
//
// Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Deduplicated final : public Estimator {
 public:
  struct Options {
    int64_t samples = 4;
  };

  explicit Deduplicated(int64_t samples = 4)
      : samples_(internal::at_least(1, "Deduplicated", "samples", samples)) {}
  explicit Deduplicated(Options options) : Deduplicated(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
