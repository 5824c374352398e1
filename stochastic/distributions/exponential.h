// The exponential distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The exponential distribution, whose mean is `1 / rate`. An event is one number in [0, inf), in
// the dtype of the parameters. The distribution has no `enumerate_support`.
class Exponential : public internal::Family {
 public:
  // `rate` is the reciprocal of the mean, and must be positive and finite. Throws `c10::Error` if
  // it is invalid.
  explicit Exponential(const Parameter& rate);

  // The reciprocal of the mean.
  at::Tensor rate() const { return shown(0); }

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
