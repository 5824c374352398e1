#include "aleator/stochastic/distributions/cauchy.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

Cauchy::Standard Cauchy::standard() const { return {kNan, kInf, 2 * kLog2 + kLogPi}; }

at::Tensor Cauchy::standard_log_prob(const at::Tensor& z) const {
  return at::rsub(log1p_square(z), -kLogPi);
}

// The usual 1/2 + atan(z) / pi cancels in the left tail.
at::Tensor Cauchy::standard_cdf(const at::Tensor& z) const {
  return z.new_ones({}).atan2(-z) / kPi;
}

at::Tensor Cauchy::standard_log_tail(const at::Tensor& z, Tail tail) const {
  const at::Tensor y = tail == Tail::kLower ? z : -z;
  return log_of_either(standard_cdf(y), standard_cdf(-y));
}

at::Tensor Cauchy::standard_icdf(const at::Tensor& u) const {
  return ((u - 0.5) * kPi).sin() / (at::where(u < 0.5, u, 1 - u) * kPi).sin();
}

}  // namespace aleator
