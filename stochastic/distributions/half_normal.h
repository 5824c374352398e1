// The half-normal distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The absolute value of a draw from `Normal(0, scale)`. An event is one number in [0, inf), in the
// dtype of the parameters. The distribution has no `enumerate_support`.
//
// Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.
class HalfNormal : public internal::Family {
 public:
  // `scale` is the standard deviation of the normal distribution, and must be positive and finite.
  // Throws `c10::Error` if it is invalid.
  explicit HalfNormal(const Parameter& scale);

  // The standard deviation of the normal distribution.
  at::Tensor scale() const { return shown(0); }

  bool has_rsample() const override { return true; }
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override { return per_element(0); }
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
