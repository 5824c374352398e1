#include "aleator/stochastic/distributions/binomial.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "aleator/stochastic/distributions/internal/large_counts.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"

namespace aleator {

using namespace internal;

namespace {

at::Tensor log_choose(const at::Tensor& n, const at::Tensor& k, const at::Tensor& failures) {
  return (n + 1).lgamma() - (k + 1).lgamma() - (failures + 1).lgamma();
}

// torch's second derivative of 0^0 and of 0^1 is NaN.
at::Tensor whole_power(const at::Tensor& x, const at::Tensor& k) {
  return at::where(k == 0, 1, at::where(k == 1, x, x.pow(k.clamp_min(2))));
}

at::Tensor binomial_log_prob(const at::Tensor& n, const at::Tensor& k,
                             const BinaryProbability& chance) {
  const at::Tensor failures = (n - k).clamp_min(0);
  const at::Tensor usual = at::where(
      k <= n,
      log_choose(n, k, failures) + weigh(k, chance.log_p()) + weigh(failures, chance.log_q()),
      -kInf);
  return may_be_large(n) ? binomial_if_large(usual, k, failures, chance.p(), chance.q()) : usual;
}

}  // namespace

Binomial::Binomial(const Parameter& total_count, const Parameter& chance, ChanceForm form)
    : Family(
          {this, "Binomial"},
          {chance_argument(chance, form), {"total_count", total_count, kCount, 0, /*counts=*/true}},
          kCount),
      chance_(derived(0), form) {}

at::Tensor Binomial::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor k = wide(checked(value));
  require_value_within("be at most total_count", k <= given(1));
  return result_for(value, binomial_log_prob(wide(given(1)), k, chance_.widened()));
}

// As a polynomial, which keeps its derivatives at probabilities of 0 and 1.
at::Tensor Binomial::prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  at::Tensor usual = Family::prob(value);
  if (chance_.is_logit()) return usual;
  const at::Tensor k = wide(value);
  const at::Tensor n = wide(given(1));
  const BinaryProbability chance = chance_.widened();
  const at::Tensor failures = (n - k).clamp_min(0);
  const auto power_form = [&](const at::Tensor& log_ways) {
    return log_ways.exp() * whole_power(chance.p(), k) * whole_power(chance.q(), failures);
  };
  // The coefficient is small wherever a low derivative at 0 or 1 is not 0.
  const at::Tensor log_ways = log_choose(n, k, failures);
  return result_for(value, only_where((k <= n) & (log_ways < 100), log_ways, 0, power_form, usual));
}

at::Tensor Binomial::mean() const { return per_element(given(1) * chance_.p()); }

at::Tensor Binomial::variance() const { return per_element(given(1) * chance_.p() * chance_.q()); }

at::Tensor Binomial::mode() const {
  return per_element(((given(1) + 1) * chance_.widened().p()).floor().minimum(given(1)));
}

at::Tensor Binomial::entropy() const {
  const at::Tensor log_prob = binomial_log_prob(wide(given(1)), wide(counts()), chance_.widened());
  return per_batch(-weigh(log_prob.exp(), log_prob).sum(0));
}

at::Tensor Binomial::enumerate_union() const {
  check_countable(given(1));
  return rounded(counts());
}

at::Tensor Binomial::enumerate_support() const {
  at::Tensor all = enumerate_union();
  TORCH_CHECK(always(given(1) == all.size(0) - 1),
              "Binomial: enumerate_support needs one total_count for the whole batch");
  return all;
}

// From 0 to the largest total_count, which is found by bisection, since a plated one cannot be
// read.
at::Tensor Binomial::counts() const {
  int64_t most = 0;
  for (int64_t bit = int64_t{1} << 40; bit > 0; bit /= 2) {
    if (!always_in(given(1), {-kInf, static_cast<double>(most + bit), true, false})) most += bit;
  }
  return over_batch(at::arange(most + 1, given(1).options()));
}

at::Tensor Binomial::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  check_countable(given(1));
  const BinaryProbability chance = chance_.widened();
  return rounded(binomial_draw(spread(wide(given(1)), draw_shape(sample_shape)), chance.p(),
                               chance.q(), generator));
}

// Any one trial may turn.
Distribution::Neighbours Binomial::neighbours(const at::Tensor& drawn, Flatten flatten) const {
  const auto [variance, logit] = variance_and_logit(chance_.with(flatten(given(0), {})));
  const at::Tensor count = flatten(drawn, {});
  const at::Tensor failures = flatten(given(1), {}) - count;
  return {at::cat({variance * failures, variance * count}, -1), at::cat({logit, -logit}, -1),
          at::cat({count + 1, count - 1}, -1)};
}

}  // namespace aleator
