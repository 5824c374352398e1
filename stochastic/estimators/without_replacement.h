// REINFORCE without replacement: distinct joint outcomes, each weighted by its probability over its
// chance of being chosen, with a baseline from the others. Its weights do not add up to 1, so
// `UnorderedSet` is usually far better, and is never worse.
//
// Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class WithoutReplacement final : public Estimator {
 public:
  struct Options {
    int64_t samples = 4;
  };

  explicit WithoutReplacement(int64_t samples = 4)
      : samples_(internal::at_least(1, "WithoutReplacement", "samples", samples)) {}
  explicit WithoutReplacement(Options options) : WithoutReplacement(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
