// Exact sums over the likeliest outcomes.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// Sums the likeliest joint outcomes exactly, and samples from the rest. It suits distributions with
// most of their mass on a few outcomes.
//
// `Graph::sample` throws unless the distribution has a finite support.
//
// Liu, Regier, Tripuraneni, Jordan and McAuliffe, "Rao-Blackwellized Stochastic Gradients for
// Discrete Distributions", 2019.
class SumAndSample final : public Estimator {
 public:
  // The settings of `SumAndSample`.
  struct Options {
    // How many of the likeliest outcomes to sum.
    int64_t summed = 1;
    // How many samples to draw from the rest.
    int64_t samples = 1;
  };

  // Makes the estimator. Throws if `summed` or `samples` is less than 1.
  explicit SumAndSample(int64_t summed = 1, int64_t samples = 1);
  // Does the same, from `options`.
  explicit SumAndSample(Options options) : SumAndSample(options.summed, options.samples) {}

  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }

 private:
  int64_t summed_;
  int64_t samples_;
};

}  // namespace aleator
