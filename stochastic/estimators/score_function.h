// The score-function (REINFORCE) estimator, for any cost and any distribution whose support is
// fixed, with unbiased derivatives of every order.
//
// Williams, "Simple Statistical Gradient-Following Algorithms for Connectionist Reinforcement
// Learning", 1992. Foerster et al., "DiCE: The Infinitely Differentiable Monte Carlo Estimator",
// 2018.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator {

class ScoreFunction final : public Estimator {
 public:
  struct Options {
    int64_t samples = 1;
    // By default, leave-one-out wherever that is possible, and otherwise none.
    Baseline baseline;
  };

  explicit ScoreFunction(int64_t samples = 1, Baseline baseline = {});
  explicit ScoreFunction(Options options)
      : ScoreFunction(options.samples, std::move(options.baseline)) {}

  Draw draw(const Site& site) const override;
  bool biased() const override { return baseline_.biased(); }

 private:
  int64_t samples_;
  Baseline baseline_;
};

namespace internal {
void check_fixed_support(const Site& site, std::string_view estimator);
// Unless `always`, it leaves out a score that nothing needs.
Draw scored_draw(const at::Tensor& value, const at::Tensor& log_prob, Baseline::Estimate estimate,
                 bool always = false);
}  // namespace internal

}  // namespace aleator
