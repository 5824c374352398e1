#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// A count, in the dtype of its rate, which may be 0.
class Poisson : public internal::Family {
 public:
  explicit Poisson(const Parameter& rate);

  at::Tensor rate() const { return shown(0); }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor cdf(const at::Tensor& value) const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
