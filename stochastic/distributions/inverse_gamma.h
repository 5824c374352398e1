// The inverse Gamma distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The reciprocal of a draw from `Gamma(concentration, rate)`. An event is one positive number, in
// the dtype of the parameters. The mean is infinite for `concentration <= 1` and the variance for
// `concentration <= 2`. `rsample` uses torch's approximate derivative of a Gamma draw, so a second
// derivative throws. So does a derivative of `cdf` by `concentration`. The distribution has no
// `icdf` or `enumerate_support`.
//
// Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.
class InverseGamma final : public internal::PositiveFamily {
 public:
  // `concentration` is the shape parameter of the Gamma distribution, and must be positive and
  // finite. `rate` is the rate of the Gamma distribution, and must be positive and finite. Throws
  // `c10::Error` if a parameter is invalid, or if their shapes do not broadcast.
  InverseGamma(const Parameter& concentration, const Parameter& rate);

  // The shape parameter of the Gamma distribution.
  at::Tensor concentration() const { return shown(0); }
  // The rate of the Gamma distribution.
  at::Tensor rate() const { return shown(1); }

  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor cumulative(const at::Tensor& x) const override;
  at::Tensor log_cumulative(const at::Tensor& x, Tail tail) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator
