// For large counts: Binomial, Poisson, Geometric, NegativeBinomial and Multinomial. The value is
// the exact draw x, with the derivative x * d log(mean), through `total_count` too. Biased: it
// misses the derivative of the chance that a count dies out, and of any other effect of its spread.
//
// It smooths the stochastic derivatives of Arya, Schauer, Schafer and Rackauckas, "Automatic
// Differentiation of Programs with Discrete Randomness", 2022.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Smoothed final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
  };

  explicit Smoothed(int64_t samples = 1)
      : samples_(internal::at_least(1, "Smoothed", "samples", samples)) {}
  explicit Smoothed(Options options) : Smoothed(options.samples) {}

  Draw draw(const Site& site) const override;
  bool biased() const override { return true; }

 private:
  int64_t samples_;
};

}  // namespace aleator
