// The unordered-set estimator: distinct joint outcomes, weighted by the chance that each was drawn
// first, with a baseline from the others. It is exact once the samples cover the support.
//
// Kool, van Hoof and Welling, "Estimating Gradients for Discrete Random Variables by Sampling
// without Replacement", 2020.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class UnorderedSet final : public Estimator {
 public:
  struct Options {
    int64_t samples = 4;
  };

  explicit UnorderedSet(int64_t samples = 4)
      : samples_(internal::at_least(1, "UnorderedSet", "samples", samples)) {}
  explicit UnorderedSet(Options options) : UnorderedSet(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
