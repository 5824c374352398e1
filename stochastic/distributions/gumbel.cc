#include "aleator/stochastic/distributions/gumbel.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

Gumbel::Standard Gumbel::standard() const { return {kEuler, kPi * kPi / 6, 1 + kEuler}; }

at::Tensor Gumbel::standard_log_prob(const at::Tensor& z) const {
  return -(z + exp_or_infinity(-z));
}

// It is 0 in any dtype long before the clamp, which keeps the gradient from being 0 * inf.
at::Tensor Gumbel::standard_cdf(const at::Tensor& z) const {
  return z.clamp_min(-10).neg().exp().neg().exp();
}

at::Tensor Gumbel::standard_log_tail(const at::Tensor& z, Tail tail) const {
  return tail_of_log_hazard(-z, opposite(tail));
}

at::Tensor Gumbel::standard_icdf(const at::Tensor& u) const { return u.log().neg().log().neg(); }

}  // namespace aleator
