// The Gumbel distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/location_scale.h"

namespace aleator {

// The Gumbel distribution of a maximum, whose CDF is `exp(-exp(-(x - loc) / scale))`. An event is
// one real number, in the dtype of the parameters. The distribution has no `enumerate_support`.
//
// Unlike torch's, this class is not a `TransformedDistribution`, and has no `base_dist`. `loc()`
// and `scale()` return the parameters.
class Gumbel : public internal::LocationScale {
 public:
  // `loc` is the mode, and must be finite. `scale` must be positive and finite. Throws `c10::Error`
  // if a parameter is invalid, or if their shapes do not broadcast.
  Gumbel(const Parameter& loc, const Parameter& scale)
      : LocationScale({this, "Gumbel"}, loc, scale) {}

 private:
  Standard standard() const override;
  at::Tensor standard_log_prob(const at::Tensor& z) const override;
  at::Tensor standard_cdf(const at::Tensor& z) const override;
  at::Tensor standard_log_tail(const at::Tensor& z, Tail tail) const override;
  at::Tensor standard_icdf(const at::Tensor& u) const override;
};

}  // namespace aleator
