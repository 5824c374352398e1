#include "aleator/stochastic/estimators/score_function.h"

#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {

ScoreFunction::ScoreFunction(int64_t samples, Baseline baseline)
    : samples_(samples), baseline_(std::move(baseline)) {
  TORCH_CHECK(samples > 0, "ScoreFunction: samples must be at least 1, but is ", samples);
}

Draw ScoreFunction::draw(const Site& site) const {
  TORCH_CHECK(!site.distribution().has_moving_support(), "sample '", site.name(),
              "': ScoreFunction would be biased, because the support of this ",
              site.distribution().name(), " moves with its parameters; use Pathwise");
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
    return log_prob.sub(log_prob.detach()).expm1().mul(baseline.to(log_prob.options()).neg());
  };
  return draw;
}

}  // namespace aleator
