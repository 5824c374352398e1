#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// On [scale, inf), with the CDF 1 - (scale / x)^alpha.
class Pareto final : public internal::PositiveFamily {
 public:
  Pareto(const Parameter& scale, const Parameter& alpha);

  bool has_moving_support() const override;

  at::Tensor scale() const { return shown(0); }
  at::Tensor alpha() const { return shown(1); }

  at::Tensor log_prob(const at::Tensor& value) const override;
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
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
};

}  // namespace aleator
