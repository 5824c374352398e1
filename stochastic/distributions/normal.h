#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// `scale` is the standard deviation.
class Normal : public internal::LocationScale {
 public:
  Normal(const Parameter& loc, const Parameter& scale) : LocationScale("Normal", loc, scale) {}

 protected:
  Normal(const char* name, const Parameter& loc, const Parameter& scale)
      : LocationScale(name, loc, scale) {}

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
  at::Tensor standard_draw(at::IntArrayRef sample_shape,
                           const OptionalGenerator& generator) const override;
};

}  // namespace aleator
