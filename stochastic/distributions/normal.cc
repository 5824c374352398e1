#include "aleator/stochastic/distributions/normal.h"

#include <ATen/ops/special_ndtri.h>

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

Normal::Standard Normal::standard() const { return {0, 1, (1 + kLog2Pi) / 2}; }

at::Tensor Normal::standard_log_prob(const at::Tensor& z) const {
  return at::rsub(z * z, -kLog2Pi / 2, 0.5);
}

// Through erfc, because 1 + erf rounds the left tail to 0.
at::Tensor Normal::standard_cdf(const at::Tensor& z) const {
  return (z / -std::numbers::sqrt2).erfc() / 2;
}

at::Tensor Normal::standard_icdf(const at::Tensor& u) const { return at::special_ndtri(u); }

at::Tensor Normal::standard_draw(at::IntArrayRef sample_shape,
                                 const OptionalGenerator& generator) const {
  return normal(draw_shape(sample_shape), generator);
}

}  // namespace aleator
