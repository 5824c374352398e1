// The Laplace distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// The double exponential, whose density is `exp(-abs(x - loc) / scale) / (2 * scale)`. An event is
// one real number, in the dtype of the parameters. The distribution has no `enumerate_support`.
//
// `loc()` and `scale()` return the parameters.
class Laplace : public internal::LocationScale {
 public:
  // `loc` is the mean, and must be finite. `scale` must be positive and finite. Throws `c10::Error`
  // if a parameter is invalid, or if their shapes do not broadcast.
  Laplace(const Parameter& loc, const Parameter& scale)
      : LocationScale({this, "Laplace"}, loc, scale) {}

  bool has_kink() const override { return true; }

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_log_tail(const at::Tensor& z, Tail tail) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
};

}  // namespace aleator
