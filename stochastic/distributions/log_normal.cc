#include "aleator/stochastic/distributions/log_normal.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

LogNormal::LogNormal(const Parameter& loc, const Parameter& scale)
    : PositiveFamily({this, "LogNormal"}, {{"loc", loc, kFinite}, {"scale", scale, kPositive}},
                     kPositive) {}

at::Tensor LogNormal::mean() const { return per_element((given(0) + given(1).square() / 2).exp()); }

at::Tensor LogNormal::variance() const {
  const at::Tensor spread = given(1).square();
  return per_element((2 * (given(0) + spread) + log1m_exp(-spread)).exp());
}

at::Tensor LogNormal::mode() const { return per_element((given(0) - given(1).square()).exp()); }

at::Tensor LogNormal::entropy() const {
  return per_batch(given(0) + given(1).log() + (1 + kLog2Pi) / 2);
}

at::Tensor LogNormal::icdf(const at::Tensor& value) const {
  return result_for(value, of_logarithm().icdf(checked(value, kUnit)).exp());
}

at::Tensor LogNormal::log_density(const at::Tensor& /*x*/, const at::Tensor& log_x) const {
  const NoValidation checked_already;
  return of_logarithm().log_prob(log_x) - log_x;
}

at::Tensor LogNormal::cumulative(const at::Tensor& x) const { return of_logarithm().cdf(x.log()); }

at::Tensor LogNormal::log_cumulative(const at::Tensor& x, Tail tail) const {
  return of_logarithm().log_tail(x.log(), tail);
}

at::Tensor LogNormal::draw_latent(at::IntArrayRef sample_shape,
                                  const OptionalGenerator& generator) const {
  return given(0) + given(1) * normal(draw_shape(sample_shape), generator);
}
Normal LogNormal::of_logarithm() const {
  const NoValidation checked_already;
  return {given(0), given(1)};
}

}  // namespace aleator
