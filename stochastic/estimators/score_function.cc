#include "aleator/stochastic/estimators/score_function.h"

#include "aleator/stochastic/internal/credit/critic_estimate.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {

ScoreFunction::ScoreFunction(int64_t samples, Baseline baseline)
    : Estimator(baseline.state()),
      samples_(internal::at_least(1, "ScoreFunction", "samples", samples)),
      baseline_(std::move(baseline)) {}

void internal::check_fixed_support(const Site& site, std::string_view estimator) {
  TORCH_CHECK(!site.distribution().has_moving_support(), "sample '", site.name(), "': ", estimator,
              " would be biased, because the support of this ", site.distribution().name(),
              " moves with its parameters; use Pathwise");
}

Draw internal::scored_draw(const at::Tensor& value, const at::Tensor& log_prob,
                           Baseline::Estimate estimate, bool always) {
  // A critic learns even while the policy is frozen.
  const auto* critic = estimate.target<CriticEstimate>();
  if (!always && critic == nullptr && !log_prob.requires_grad() &&
      !peek(log_prob)._fw_grad(0).defined())
    return {.value = value};
  // Its advantage stops at an episode's end, or goes past the last cost, which only a first
  // derivative follows.
  const bool first_order_only = critic != nullptr && critic->discount == 1 &&
                                critic->gae_lambda == 1 && !critic->only_subtracts();
  return {.value = value,
          .log_prob = log_prob,
          .baseline = std::move(estimate),
          .first_order_only = first_order_only};
}

Draw ScoreFunction::draw(const Site& site) const {
  internal::check_fixed_support(site, "ScoreFunction");
  const std::optional<Plate> samples = site.sample_plate(samples_);
  Baseline::Estimate estimate = baseline_.prepare(site, samples);
  const auto [value, log_prob] = site.sample_with_log_prob(samples);
  return internal::scored_draw(value, log_prob, std::move(estimate));
}

}  // namespace aleator
