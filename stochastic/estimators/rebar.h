// A relaxation as a control variate.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// REBAR: the score function, with the cost of a relaxed draw as a control variate. The costs must
// be differentiable in the draw, with no `detach`. They are also given relaxed values, on a plate
// of 2 with the weights 1 and 0. It gives first derivatives only.
//
// It trains its temperature and scale to lower the variance, so make it once, outside the loop.
// That takes a second derivative of the model, and throws if the model lacks one.
//
// `Graph::sample` throws unless the distribution is a `Bernoulli` or a `OneHotCategorical`, or if
// the draw depends on a marginalized one.
//
// Tucker, Mnih, Maddison, Lawson and Sohl-Dickstein, "REBAR: Low-variance, unbiased gradient
// estimates for discrete latent variable models", 2017.
class Rebar final : public Estimator {
 public:
  // The settings of `Rebar`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
    // The relaxation's temperature, where training starts.
    double temperature = 0.5;
    // The control variate's coefficient, where training starts.
    double scale = 1;
    // The learning rate of those two. With 0, they stay as they are.
    double learning_rate = 0.01;
  };

  // Makes the estimator with this many `samples`. Throws if that is less than 1.
  explicit Rebar(int64_t samples = 1) : Rebar(Options{.samples = samples}) {}
  // Makes the estimator. Throws if `samples` is less than 1, if `temperature` is not positive, or
  // if `scale` or `learning_rate` is negative.
  explicit Rebar(Options options);

  Draw draw(const Site& site) const override;
  Guarantee guarantee() const override { return Guarantee::kSmoothCosts; }

 private:
  Options options_;
};

}  // namespace aleator
