#include "aleator/stochastic/distributions/negative_binomial.h"

#include "aleator/stochastic/distributions/internal/large_counts.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"

namespace aleator {

using namespace internal;

NegativeBinomial::NegativeBinomial(const Parameter& total_count, const Parameter& chance,
                                   ChanceForm form)
    : Family({this, "NegativeBinomial"},
             {chance_argument(chance, form),
              {"total_count", total_count, kNotNegative, 0, /*counts=*/true}},
             kCount),
      chance_(derived(0), form) {
  const double certain = chance_.is_logit() ? kInf : 1;
  require_of_parameters(chance_.is_logit() ? "logits" : "probs", "give success a chance below 1",
                        [&] { return given(0) < certain; });
}

at::Tensor NegativeBinomial::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor k = wide(checked(value));
  const at::Tensor r = wide(given(1));
  const BinaryProbability chance = chance_.widened();
  // At k = 0 the coefficient is 1, even where r is 0.
  const auto ways = [&](const at::Tensor& y) {
    return (y + k).lgamma() - (y + 1).lgamma() + log_of(y) - (k + 1).lgamma();
  };
  const at::Tensor usual =
      only_where(k > 0, r, 1, ways, 0) + r * chance.log_q() + weigh(k, chance.log_p());
  if (!may_be_large(k) && !may_be_large(r)) return result_for(value, usual);
  // It is a binomial's probability of k successes and r failures, times the chance that a failure
  // comes last.
  const at::Tensor failures = r.masked_fill(r == 0, 1);
  const at::Tensor log_last = -(k / failures).log1p();
  return result_for(value, binomial_if_large(usual - log_last, k, failures, chance.p(), chance.q())
                               .add(log_last)
                               .where(r > 0, usual));
}

at::Tensor NegativeBinomial::mean() const {
  return per_element(given(1) * chance_.p() / chance_.q());
}

at::Tensor NegativeBinomial::variance() const {
  return per_element(given(1) * chance_.p() / chance_.q().square());
}

at::Tensor NegativeBinomial::mode() const {
  return per_element(((given(1) - 1) * chance_.p() / chance_.q()).floor().clamp_min(0));
}

// A Poisson whose rate is a Gamma draw.
at::Tensor NegativeBinomial::draw(at::IntArrayRef sample_shape,
                                  const OptionalGenerator& generator) const {
  const auto log_gamma = [&](const at::Tensor& r) {
    return log_gamma_draw(spread(r, draw_shape(sample_shape)), generator);
  };
  const at::Tensor log_rate =
      only_where(given(1) > 0, wide(given(1)), 1, log_gamma, -kInf) + chance_.widened().logit();
  return moved_into(rounded(poisson_draw(log_rate.exp(), generator)), kCount);
}

}  // namespace aleator
