#include "aleator/stochastic/distributions/internal/large_counts.h"

#include <ATen/ops/broadcast_tensors.h>
#include <ATen/ops/stack.h>

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {
namespace {

// log(n!) - (n log(n) - n).
at::Tensor factorial_excess(const at::Tensor& n) {
  const at::Tensor is_large = n > 1e4;
  const at::Tensor small = n.masked_fill(is_large, 1);
  const auto by_stirling = [](const at::Tensor& y) {
    return (kLog2Pi + y.log()) / 2 + 1 / (12 * y);
  };
  return only_where(is_large, n, 1, by_stirling,
                    (small + 1).lgamma() - weigh(small, log_of(small)) + small);
}

// x log(x / mean) + mean - x, for a mean that is 0 only where x is.
at::Tensor deviance(const at::Tensor& x, const at::Tensor& mean) {
  const at::Tensor divisor = mean.masked_fill(mean == 0, 1);
  const at::Tensor change = (x - divisor) / divisor;
  const at::Tensor is_near = change.abs() < 1e-2;
  const auto by_series = [&](const at::Tensor& d) {
    return mean * d.square() *
           polynomial(d, {1. / 2, -1. / 6, 1. / 12, -1. / 20, 1. / 30, -1. / 42, 1. / 56});
  };
  return only_where(is_near, change, 0, by_series, weigh(x, log_of(x) - divisor.log()) + mean - x);
}

// Of counts that are independent Poisson draws. An impossible one is taken for 0.
at::Tensor log_poisson(const at::Tensor& k, const at::Tensor& rate) {
  const at::Tensor possible = at::where(rate > 0, k, 0);
  return -deviance(possible, rate) - factorial_excess(possible);
}

}  // namespace

bool may_be_large(const at::Tensor& counts) {
  return !on_host_in(counts, {-kInf, kModerateCount, true, true});
}

at::Tensor poisson_if_large(const at::Tensor& usual, const at::Tensor& k, const at::Tensor& rate) {
  return at::where((k > kModerateCount) & (rate > 0), log_poisson(k, rate), usual);
}

// Such counts are Poisson draws, given their total.
at::Tensor multinomial_if_large(const at::Tensor& usual, const at::Tensor& counts,
                                const at::Tensor& p) {
  const at::Tensor total = counts.sum(-1);
  const at::Tensor means = total.unsqueeze(-1) * p;
  const at::Tensor applies =
      (total > kModerateCount) & (usual > -kInf) & ((means > 0) | (counts == 0)).all(-1);
  return at::where(applies, log_poisson(counts, means).sum(-1) + factorial_excess(total), usual);
}

at::Tensor binomial_if_large(const at::Tensor& usual, const at::Tensor& successes,
                             const at::Tensor& failures, const at::Tensor& p, const at::Tensor& q) {
  // A parameter that was a number stays on the CPU, which `stack` does not allow.
  const auto paired = [&](const at::Tensor& a, const at::Tensor& b) {
    return at::stack(at::broadcast_tensors({a.to(usual.device()), b.to(usual.device())}), -1);
  };
  return multinomial_if_large(usual, paired(successes, failures), paired(p, q));
}

}  // namespace aleator::internal
