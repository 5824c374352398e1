#include "aleator/stochastic/estimators/score_function.h"

#include "aleator/wrapper/tracked/tracked.h"
#include "aleator/wrapper/tracked/tracked_impl.h"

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

Draw ScoreFunction::draw(const Site& site) const {
  internal::check_fixed_support(site, "ScoreFunction");
  const std::optional<Plate> samples = site.sample_plate(samples_);
  Baseline::Estimate estimate = baseline_.prepare(site, samples);
  const auto [value, log_prob] = site.sample_with_log_prob(samples);
  Draw draw{.value = value};
  if (!log_prob.requires_grad() && !unwrap(log_prob)._fw_grad(0).defined()) return draw;

  draw.log_prob = log_prob;
  if (!estimate) return draw;
  // 1 - p(z; new) / p(z; old) has mean 0 for all parameters, so every derivative of it has too.
  draw.correction = [estimate = std::move(estimate), log_prob](c10::ArrayRef<Credit> credits) {
    at::Tensor baseline = estimate(credits);
    if (!baseline.defined()) return baseline;
    at::Tensor term =
        log_prob.sub(log_prob.detach()).expm1().mul(baseline.detach().to(log_prob.options()).neg());
    if (!baseline.requires_grad()) return term;
    const at::Tensor cost = internal::total_cost(credits, internal::plates_of(log_prob));
    return term.add(gradient_only(baseline.sub(cost).square()));
  };
  return draw;
}

}  // namespace aleator
