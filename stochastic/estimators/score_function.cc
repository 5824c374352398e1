#include "aleator/stochastic/estimators/score_function.h"

#include "aleator/stochastic/estimator_tools.h"

namespace aleator {

ScoreFunction::ScoreFunction(int64_t samples, Baseline baseline)
    : Estimator(baseline.state()),
      samples_(ext::at_least(1, "ScoreFunction", "samples", samples)),
      baseline_(std::move(baseline)) {}

Draw ScoreFunction::draw(const Site& site) const {
  ext::check_fixed_support(site, "ScoreFunction");
  const std::optional<Plate> samples = site.sample_plate(samples_);
  Baseline::Estimate estimate = baseline_.prepare(site, samples);
  const auto [value, log_prob] = site.sample_with_log_prob(samples);
  return scored_draw(value, log_prob, std::move(estimate));
}

}  // namespace aleator
