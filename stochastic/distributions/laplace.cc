#include "aleator/stochastic/distributions/laplace.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

Laplace::Standard Laplace::standard() const { return {0, 2, 1 + kLog2}; }

at::Tensor Laplace::standard_log_prob(const at::Tensor& z) const {
  return at::rsub(z.abs(), -kLog2);
}

at::Tensor Laplace::standard_cdf(const at::Tensor& z) const {
  const at::Tensor tail = magnitude(z).neg().exp() / 2;
  return at::where(z < 0, tail, 1 - tail);
}

at::Tensor Laplace::standard_log_tail(const at::Tensor& z, Tail tail) const {
  const at::Tensor y = tail == Tail::kLower ? z : -z;
  const at::Tensor log_beyond = -magnitude(y) - kLog2;
  return at::where(y < 0, log_beyond, log_beyond.exp().neg().log1p());
}

at::Tensor Laplace::standard_icdf(const at::Tensor& u) const {
  const at::Tensor left = u < 0.5;
  const at::Tensor log_tail = (2 * at::where(left, u, 1 - u)).log();
  return at::where(left, log_tail, -log_tail);
}

}  // namespace aleator
