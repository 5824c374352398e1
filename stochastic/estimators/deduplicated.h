// The score function, without repeated samples.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// The score function with a leave-one-out baseline, where samples that are equal are evaluated once
// and weighted by their number. The plate is as large as the most distinct samples that any index
// of the other plates has.
//
// `Graph::sample` throws unless the distribution is discrete.
//
// Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.
class Deduplicated final : public Estimator {
 public:
  // The settings of `Deduplicated`.
  struct Options {
    // How many samples to draw, counting equal ones.
    int64_t samples = 4;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit Deduplicated(int64_t samples = 4)
      : samples_(internal::at_least(1, "Deduplicated", "samples", samples)) {}
  // Does the same, from `options`.
  explicit Deduplicated(Options options) : Deduplicated(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
