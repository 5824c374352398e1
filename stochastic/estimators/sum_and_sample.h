// Sum-and-sample: the `summed` likeliest joint outcomes exactly, and `samples` draws from the rest.
// It suits distributions with most of their mass on a few outcomes.
//
// Liu, Regier, Tripuraneni, Jordan and McAuliffe, "Rao-Blackwellized Stochastic Gradients for
// Discrete Distributions", 2019.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class SumAndSample final : public Estimator {
 public:
  struct Options {
    int64_t summed = 1;
    int64_t samples = 1;
  };

  explicit SumAndSample(int64_t summed = 1, int64_t samples = 1);
  explicit SumAndSample(Options options) : SumAndSample(options.summed, options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t summed_;
  int64_t samples_;
};

}  // namespace aleator
