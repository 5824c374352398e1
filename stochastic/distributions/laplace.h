#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// The density is exp(-|x - loc| / scale) / (2 scale).
class Laplace : public internal::LocationScale {
 public:
  Laplace(const Parameter& loc, const Parameter& scale) : LocationScale("Laplace", loc, scale) {}

  bool has_kink() const override { return true; }

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
};

}  // namespace aleator
