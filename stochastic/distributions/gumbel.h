#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// The law of a maximum: the CDF is exp(-exp(-(x - loc) / scale)).
class Gumbel : public internal::LocationScale {
 public:
  Gumbel(const Parameter& loc, const Parameter& scale) : LocationScale("Gumbel", loc, scale) {}

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
};

}  // namespace aleator
