#include "aleator/stochastic/distributions/numerics.h"

#include <limits>

namespace aleator::internal {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

at::Tensor log_of(const at::Tensor& p) {
  const at::Tensor zero = p.eq(0);
  return p.masked_fill(zero, 1).log().masked_fill(zero, -kInfinity);
}

at::Tensor log_of_complement(const at::Tensor& p) {
  const at::Tensor one = p.eq(1);
  return p.masked_fill(one, 0).neg().log1p().masked_fill(one, -kInfinity);
}

at::Tensor weigh(const at::Tensor& weight, const at::Tensor& x) {
  return weight.mul(x.where(weight.ne(0).logical_or(x.isfinite()), 0));
}

}  // namespace aleator::internal
