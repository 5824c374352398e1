#include "aleator/stochastic/distributions/internal/samplers.h"

#include <ATen/ops/_standard_gamma.h>

#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/stochastic/distributions/internal/count_quantile.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/noise.h"

namespace aleator::internal {
namespace {

// A quantile is found by adding up probabilities, which past this is slow and imprecise.
bool can_invert(const at::Tensor& largest) {
  return ByInversion::is_on() && !largest.is_meta() && always_in(largest, {0, 1e8, true, true});
}

at::Tensor uniform_like(const at::Tensor& like, const OptionalGenerator& generator) {
  return counter_rand_like(like.new_empty(like.sizes()), generator);
}

}  // namespace

// From here up, fewer than one draw in 10^18 underflows the widest dtype.
bool gamma_is_safe(const at::Tensor& concentration) {
  const double least = widest_dtype(concentration) == at::kDouble ? 0.06 : 0.5;
  return always_in(concentration, {least, kInf, true, true});
}

at::Tensor gamma_draw(const at::Tensor& concentration, const OptionalGenerator& generator) {
  return at::_standard_gamma(wide(concentration), generator);
}

// Gamma(a) is Gamma(a + 1) * U^(1 / a).
at::Tensor log_gamma_draw(const at::Tensor& concentration, const OptionalGenerator& generator) {
  if (gamma_is_safe(concentration)) return gamma_draw(concentration, generator).log();
  // A sampler need not end if it is given NaN.
  if (!concentration.is_cpu()) read_deferred_checks();
  const at::Tensor boosted = gamma_draw(wide(concentration) + 1, generator).log();
  return moved_into(boosted + uniform_noise_like(boosted, generator).log() / concentration,
                    kFinite);
}

// torch's acceptance test cancels at huge rates, and then its count overflows, on CUDA at 2^32. By
// then the normal limit is closer than a million draws could tell.
at::Tensor poisson_draw(const at::Tensor& rate, const OptionalGenerator& generator) {
  const double most = rate.is_cpu() ? 1e10 : 1e9;
  if (can_invert(rate)) return count_quantile(uniform_like(rate, generator), rate);
  // On CUDA, a negative rate would end the process.
  if (!rate.is_cpu()) read_deferred_checks();
  if (always_in(rate, {-kInf, most, true, true})) return counter_poisson(rate, generator);
  const at::Tensor finite = moved_into(rate, kFinite);
  const at::Tensor limit =
      finite + finite.sqrt() * counter_randn_like(rate.new_empty(rate.sizes()), generator);
  return at::where(rate > most, limit.round(), counter_poisson(rate.clamp_max(most), generator));
}

at::Tensor binomial_draw(const at::Tensor& trials, const at::Tensor& p, const at::Tensor& q,
                         const OptionalGenerator& generator) {
  const at::Tensor chance = p.minimum(q).expand(trials.sizes());
  const at::Tensor counts_successes = p < q;
  at::Tensor rarer;
  if (can_invert(trials)) {
    const at::Tensor uniform = uniform_like(trials, generator);
    rarer = count_quantile(uniform.where(counts_successes, 1 - uniform), chance, trials);
  } else {
    rarer = counter_binomial(trials, chance, generator);
  }
  return at::where(counts_successes, rarer, trials - rarer);
}

}  // namespace aleator::internal
