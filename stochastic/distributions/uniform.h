#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// On [low, high], both ends included. Its mode is NaN.
class Uniform : public internal::Family {
 public:
  Uniform(const Parameter& low, const Parameter& high);

  SupportKind support_kind() const override { return SupportKind::kBounded; }
  bool has_moving_support() const override;

  at::Tensor low() const { return shown(0); }
  at::Tensor high() const { return shown(1); }

  bool has_rsample() const override { return true; }
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor width() const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
