// `Graph::score`: a draw that was made elsewhere.
#pragma once

#include "aleator/stochastic/estimator.h"
#include "aleator/stochastic/step_weight.h"

namespace aleator::internal {

// The score function, for the value that its site has. `baseline` must outlive it.
class GivenValue final : public Estimator {
 public:
  using Prepare = c10::function_ref<Estimate(const Site&)>;
  GivenValue(Prepare baseline, at::Tensor behavior_log_prob, StepWeight weight)
      : baseline_(baseline), behavior_(std::move(behavior_log_prob)), weight_(std::move(weight)) {}

  std::string name() const override { return "ScoreFunction"; }
  Draw draw(const Site& site) const override;

 private:
  std::string table(const Site& site) const;
  void check_plates(const Site& site, const std::string& operation) const;
  void check_shape(const Site& site, const std::string& operation) const;

  Prepare baseline_;
  at::Tensor behavior_;
  StepWeight weight_;
};

// Stands for a distribution of which one draw's log-probability is all that is known. That number
// also stands for the draw.
class KnownLogProb final : public Distribution {
 public:
  explicit KnownLogProb(at::Tensor log_prob)
      : Distribution(log_prob.sizes()), log_prob_(std::move(log_prob)) {}

  std::string name() const override { return "log_prob"; }
  std::vector<at::Tensor> parameters() const override { return {log_prob_}; }
  at::Tensor log_prob(const at::Tensor& /*value*/) const override { return log_prob_; }
  SupportKind support_kind() const override { return SupportKind::kDiscrete; }
  bool pads_with_zero() const override { return true; }

 private:
  at::Tensor draw(at::IntArrayRef sample_shape,
                  const OptionalGenerator& /*generator*/) const override {
    return log_prob_.detach().expand(draw_shape(sample_shape));
  }

  at::Tensor log_prob_;
};

}  // namespace aleator::internal
