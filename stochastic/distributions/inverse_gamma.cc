#include "aleator/stochastic/distributions/inverse_gamma.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

InverseGamma::InverseGamma(const Parameter& concentration, const Parameter& rate)
    : PositiveFamily({this, "InverseGamma"},
                     {{"concentration", concentration, kPositive}, {"rate", rate, kPositive}},
                     kPositive) {}

at::Tensor InverseGamma::mean() const {
  const IgnoreJumps trusted;
  return per_element(only_where(
      given(0) > 1, given(0), 2, [&](const at::Tensor& a) { return given(1) / (a - 1); }, kInf));
}

at::Tensor InverseGamma::variance() const {
  const IgnoreJumps trusted;
  const auto formula = [&](const at::Tensor& a) { return (given(1) / (a - 1)).square() / (a - 2); };
  return per_element(only_where(given(0) > 2, given(0), 3, formula, kInf));
}

at::Tensor InverseGamma::mode() const { return per_element(given(1) / (given(0) + 1)); }

at::Tensor InverseGamma::entropy() const {
  const at::Tensor a = wide(given(0));
  return per_batch(a + a.lgamma() - (1 + a) * a.digamma() + wide(given(1)).log());
}

at::Tensor InverseGamma::log_density(const at::Tensor& /*x*/, const at::Tensor& log_x) const {
  const at::Tensor a = wide(given(0));
  const at::Tensor log_ratio = wide(given(1)).log() - wide(log_x);
  return a * log_ratio - exp_or_infinity(log_ratio) - a.lgamma() - log_x;
}

at::Tensor InverseGamma::cumulative(const at::Tensor& x) const {
  return gamma_tail(given(0), given(1) / x, Tail::kUpper);
}

at::Tensor InverseGamma::log_cumulative(const at::Tensor& x, Tail tail) const {
  return log_gamma_tail(given(0), wide(given(1)) / x, opposite(tail));
}

at::Tensor InverseGamma::draw_latent(at::IntArrayRef sample_shape,
                                     const OptionalGenerator& generator) const {
  return given(1).log() - log_gamma_draw(spread(given(0), draw_shape(sample_shape)), generator);
}

}  // namespace aleator
