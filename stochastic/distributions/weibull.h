// The Weibull distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The Weibull distribution, whose CDF is `1 - exp(-(x / scale)^concentration)`. An event is one
// positive number, in the dtype of the parameters. The distribution has no `enumerate_support`.
//
// Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.
class Weibull final : public internal::PositiveFamily {
 public:
  // `scale` must be positive and finite. `concentration` is the shape parameter, and must be
  // positive and finite. Throws `c10::Error` if a parameter is invalid, or if their shapes do not
  // broadcast.
  Weibull(const Parameter& scale, const Parameter& concentration);

  // The scale.
  at::Tensor scale() const { return shown(0); }
  // The shape parameter.
  at::Tensor concentration() const { return shown(1); }

  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor cumulative(const at::Tensor& x) const override;
  at::Tensor log_cumulative(const at::Tensor& x, Tail tail) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator
