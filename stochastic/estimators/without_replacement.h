// REINFORCE without replacement.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// Draws distinct joint outcomes, each weighted by its probability over its chance of being chosen,
// with a baseline from the others. Its weights do not add up to 1, so `UnorderedSet` is usually far
// better, and is never worse.
//
// `Graph::sample` throws unless the distribution has a finite support.
//
// Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.
class WithoutReplacement final : public Estimator {
 public:
  // The settings of `WithoutReplacement`.
  struct Options {
    // The most distinct outcomes to draw.
    int64_t samples = 4;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit WithoutReplacement(int64_t samples = 4)
      : samples_(internal::at_least(1, "WithoutReplacement", "samples", samples)) {}
  // Does the same, from `options`.
  explicit WithoutReplacement(Options options) : WithoutReplacement(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
