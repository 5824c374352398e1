// `Graph::score`: a draw that was made elsewhere.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator::internal {

// The score function, for the value that its site has. `baseline` must outlive it.
class GivenValue final : public Estimator {
 public:
  using Prepare = c10::function_ref<Estimate(const Site&)>;
  GivenValue(Prepare baseline, at::Tensor behavior_log_prob, std::optional<double> clip)
      : baseline_(baseline), behavior_(std::move(behavior_log_prob)), clip_(clip) {}

  std::string name() const override { return "ScoreFunction"; }
  Draw draw(const Site& site) const override;

 private:
  std::string table(const Site& site) const;
  void check_plates(const Site& site, const std::string& operation) const;
  void check_shape(const Site& site, const std::string& operation) const;

  Prepare baseline_;
  at::Tensor behavior_;
  std::optional<double> clip_;
};

}  // namespace aleator::internal
