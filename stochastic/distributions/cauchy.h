#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// Its mean is NaN and its variance infinite.
class Cauchy : public internal::LocationScale {
 public:
  Cauchy(const Parameter& loc, const Parameter& scale) : LocationScale("Cauchy", loc, scale) {}

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
};

}  // namespace aleator
