#include "aleator/stochastic/distributions/weibull.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

Weibull::Weibull(const Parameter& scale, const Parameter& concentration)
    : PositiveFamily({this, "Weibull"},
                     {{"scale", scale, kPositive}, {"concentration", concentration, kPositive}},
                     kPositive) {}

at::Tensor Weibull::mean() const {
  return per_element((wide(given(0)).log() + (1 + wide(given(1)).reciprocal()).lgamma()).exp());
}

at::Tensor Weibull::variance() const {
  const at::Tensor inverse = wide(given(1)).reciprocal();
  const at::Tensor second = (1 + 2 * inverse).lgamma();
  return per_element(
      (2 * wide(given(0)).log() + second + log1m_exp(2 * (1 + inverse).lgamma() - second)).exp());
}

at::Tensor Weibull::mode() const {
  const auto formula = [&](const at::Tensor& k) { return given(0) * (1 - 1 / k).pow(1 / k); };
  return per_element(only_where(given(1) > 1, given(1), 2, formula, 0));
}

at::Tensor Weibull::entropy() const {
  return per_batch(kEuler * (1 - 1 / given(1)) + given(0).log() - given(1).log() + 1);
}

at::Tensor Weibull::icdf(const at::Tensor& value) const {
  return result_for(value, given(0) * checked(value, kUnit).neg().log1p().neg().pow(1 / given(1)));
}

at::Tensor Weibull::log_density(const at::Tensor& /*x*/, const at::Tensor& log_x) const {
  const at::Tensor log_hazard = given(1) * (log_x - given(0).log());
  return given(1).log() + log_hazard - exp_or_infinity(log_hazard) - log_x;
}

// The CDF is 1 in any dtype long before the clamp, which keeps the gradient from being 0 * inf.
at::Tensor Weibull::cumulative(const at::Tensor& x) const {
  return -(given(1) * (x.log() - given(0).log())).clamp_max(10).exp().neg().expm1();
}

at::Tensor Weibull::log_cumulative(const at::Tensor& x, Tail tail) const {
  return tail_of_log_hazard(wide(given(1)) * (x.log() - wide(given(0)).log()), tail);
}

at::Tensor Weibull::draw_latent(at::IntArrayRef sample_shape,
                                const OptionalGenerator& generator) const {
  return given(0).log() + uniform(sample_shape, generator).log().neg().log() / given(1);
}

}  // namespace aleator
