// The log-normal distribution.
#pragma once

#include "aleator/stochastic/distributions/normal.h"

namespace aleator {

// The exponential of a draw from `Normal(loc, scale)`. An event is one positive number, in the
// dtype of the parameters. The distribution has no `enumerate_support`.
//
// Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.
class LogNormal final : public internal::PositiveFamily {
 public:
  // `loc` is the mean of the logarithm, and must be finite. `scale` is the standard deviation of
  // the logarithm, and must be positive and finite. Throws `c10::Error` if a parameter is invalid,
  // or if their shapes do not broadcast.
  LogNormal(const Parameter& loc, const Parameter& scale);

  // The mean of the logarithm.
  at::Tensor loc() const { return shown(0); }
  // The standard deviation of the logarithm.
  at::Tensor scale() const { return shown(1); }

  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  Normal of_logarithm() const;
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor cumulative(const at::Tensor& x) const override;
  at::Tensor log_cumulative(const at::Tensor& x, Tail tail) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator
