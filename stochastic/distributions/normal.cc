#include "aleator/stochastic/distributions/normal.h"

#include <ATen/ops/special_log_ndtr.h>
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

at::Tensor Normal::standard_log_tail(const at::Tensor& z, Tail tail) const {
  return at::special_log_ndtr(tail == Tail::kLower ? z : -z);
}

at::Tensor Normal::standard_icdf(const at::Tensor& u) const { return at::special_ndtri(u); }

at::Tensor Normal::standard_draw(at::IntArrayRef sample_shape,
                                 const OptionalGenerator& generator) const {
  return normal(draw_shape(sample_shape), generator);
}

std::vector<Distribution::WeakTerm> Normal::weak_derivative(
    const at::Tensor& /*drawn*/, c10::function_ref<at::Tensor()> uniform) const {
  const at::Tensor mean = wide(loc()).flatten();
  const at::Tensor stddev = wide(scale()).flatten();
  const auto chi_squared_2 = [&] { return -2 * uniform().neg().log1p(); };
  std::vector<WeakTerm> terms;
  const auto add_pair = [&](const at::Tensor& up, const at::Tensor& down,
                            const at::Tensor& change) {
    const at::Tensor weight = change / stddev.detach();
    terms.push_back({mean.detach() + stddev.detach() * up, weight});
    terms.push_back({mean.detach() + stddev.detach() * down, -weight});
  };
  if (mean.requires_grad()) {
    const at::Tensor rayleigh = chi_squared_2().sqrt();
    add_pair(rayleigh, -rayleigh, mean / std::sqrt(2 * kPi));
  }
  if (stddev.requires_grad()) {
    // A two-sided Maxwell, which times a uniform is a standard normal.
    const at::Tensor cosine = (2 * kPi * uniform()).cos();
    const at::Tensor two = chi_squared_2();
    const at::Tensor maxwell = (two + chi_squared_2() * cosine.square()).sqrt().copysign(cosine);
    add_pair(maxwell, maxwell * uniform(), stddev);
  }
  return terms;
}

}  // namespace aleator
