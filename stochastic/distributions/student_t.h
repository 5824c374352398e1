#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// Its mean is NaN unless df > 1. Its variance is infinite for 1 < df <= 2, and NaN below.
class StudentT : public internal::Family {
 public:
  explicit StudentT(const Parameter& df, const Parameter& loc = 0.0, const Parameter& scale = 1.0);

  at::Tensor df() const { return shown(0); }
  at::Tensor loc() const { return shown(1); }
  at::Tensor scale() const { return shown(2); }

  bool has_rsample() const override { return true; }
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
