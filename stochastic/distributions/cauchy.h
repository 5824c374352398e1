// The Cauchy distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// The Cauchy distribution, whose mean is NaN and whose variance is infinite. An event is one real
// number, in the dtype of the parameters. The distribution has no `enumerate_support`.
//
// `loc()` and `scale()` return the parameters.
class Cauchy : public internal::LocationScale {
 public:
  // `loc` is the median, and must be finite. `scale` is half the width of the density at half its
  // height, and must be positive and finite. Throws `c10::Error` if a parameter is invalid, or if
  // their shapes do not broadcast.
  Cauchy(const Parameter& loc, const Parameter& scale)
      : LocationScale({this, "Cauchy"}, loc, scale) {}

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_log_tail(const at::Tensor& z, Tail tail) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
};

}  // namespace aleator
