// REBAR, for a Bernoulli or OneHotCategorical: the score function, with the cost of a relaxed draw
// as a control variate. The costs must be differentiable in the draw, and are also given relaxed
// values, on a plate of 2 with the weights 1 and 0. First derivatives only.
//
// It trains its temperature and scale to lower the variance, so make it once, outside the loop.
//
// Tucker, Mnih, Maddison, Lawson and Sohl-Dickstein, "REBAR: Low-variance, unbiased gradient
// estimates for discrete latent variable models", 2017.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

class Rebar final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
    // Where training starts.
    double temperature = 0.5;
    double scale = 1;
    double learning_rate = 0.01;
  };

  explicit Rebar(int64_t samples = 1) : Rebar(Options{.samples = samples}) {}
  explicit Rebar(Options options);

  Draw draw(const Site& site) const override;

 private:
  Options options_;
};

}  // namespace aleator
