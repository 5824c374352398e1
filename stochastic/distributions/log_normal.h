#pragma once

#include "aleator/stochastic/distributions/normal.h"

namespace aleator {

// The exponential of Normal(loc, scale).
class LogNormal final : public internal::PositiveFamily {
 public:
  LogNormal(const Parameter& loc, const Parameter& scale);

  at::Tensor loc() const { return shown(0); }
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
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator
