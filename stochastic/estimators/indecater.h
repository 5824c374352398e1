// IndeCateR: for each sample and each variable, the exact sum over that variable's classes with the
// others held fixed. A sample takes 1 + variables * (classes - 1) evaluations. With several
// variables, first derivatives only.
//
// De Smet, Sansone and Zuidberg Dos Martires, "Differentiable Sampling of Categorical Distributions
// Using the CatLog-Derivative Trick", 2023.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Indecater final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
  };

  explicit Indecater(int64_t samples = 1)
      : samples_(internal::at_least(1, "Indecater", "samples", samples)) {}
  explicit Indecater(Options options) : Indecater(options.samples) {}

  Draw draw(const Site& site) const override;

 private:
  int64_t samples_;
};

}  // namespace aleator
