// The estimator to prefer for samples without replacement.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// The unordered-set estimator: distinct joint outcomes, weighted by the chance that each was drawn
// first, with a baseline from the others. It is exact once the samples cover the support.
//
// `Graph::sample` throws unless the distribution has a finite support.
//
// Kool, van Hoof and Welling, "Estimating Gradients for Discrete Random Variables by Sampling
// without Replacement", 2020.
class UnorderedSet final : public Estimator {
 public:
  // The settings of `UnorderedSet`.
  struct Options {
    // The most distinct outcomes to draw.
    int64_t samples = 4;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit UnorderedSet(int64_t samples = 4)
      : samples_(internal::at_least(1, "UnorderedSet", "samples", samples)) {}
  // Does the same, from `options`.
  explicit UnorderedSet(Options options) : UnorderedSet(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
