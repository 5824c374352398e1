#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// The CDF is sigmoid((x - loc) / scale).
class Logistic : public internal::LocationScale {
 public:
  Logistic(const Parameter& loc, const Parameter& scale) : LocationScale("Logistic", loc, scale) {}

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
};

}  // namespace aleator
