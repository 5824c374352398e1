#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The CDF is 1 - exp(-(x / scale)^concentration).
class Weibull final : public internal::PositiveFamily {
 public:
  Weibull(const Parameter& scale, const Parameter& concentration);

  at::Tensor scale() const { return shown(0); }
  at::Tensor concentration() const { return shown(1); }

  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor cumulative(const at::Tensor& x) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator
