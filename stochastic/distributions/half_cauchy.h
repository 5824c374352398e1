// The half-Cauchy distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The absolute value of a draw from `Cauchy(0, scale)`. An event is one number in [0, inf), in the
// dtype of the parameters. The mean and the variance are infinite. The distribution has no
// `enumerate_support`.
//
// Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.
class HalfCauchy : public internal::Family {
 public:
  // `scale` is the scale of the Cauchy distribution, and must be positive and finite. Throws
  // `c10::Error` if it is invalid.
  explicit HalfCauchy(const Parameter& scale);

  // The scale of the Cauchy distribution.
  at::Tensor scale() const { return shown(0); }

  bool has_rsample() const override { return true; }
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return per_element(internal::kInf); }
  at::Tensor variance() const override { return per_element(internal::kInf); }
  at::Tensor mode() const override { return per_element(0); }
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
