#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The absolute value of Cauchy(0, scale). Its mean and variance are infinite.
class HalfCauchy : public internal::Family {
 public:
  explicit HalfCauchy(const Parameter& scale);

  at::Tensor scale() const { return shown(0); }

  bool has_rsample() const override { return true; }
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
