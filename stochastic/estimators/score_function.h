// The score-function estimator, also called REINFORCE.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator {

// Weights the gradient of each sample's log-probability by its costs, less a baseline. It takes any
// cost, and gives unbiased derivatives of every order unless the baseline is biased.
//
//   at::Tensor z = graph.sample("z", q, ScoreFunction({.samples = 4}));  // leave-one-out
//
//   const MovingAverage baseline;  // once, outside the loop
//   at::Tensor y = graph.sample("y", q, ScoreFunction(1, baseline));
//
// `Graph::sample` throws if the support moves with the parameters, or if the baseline does not fit
// the draw.
//
// Williams, "Simple Statistical Gradient-Following Algorithms for Connectionist Reinforcement
// Learning", 1992. Foerster et al., "DiCE: The Infinitely Differentiable Monte Carlo Estimator",
// 2018.
class ScoreFunction final : public Estimator {
 public:
  // The settings of `ScoreFunction`.
  struct Options {
    // How many independent samples to draw.
    int64_t samples = 1;
    // What is subtracted from the costs. By default, leave-one-out wherever that is possible, and
    // otherwise nothing.
    Baseline baseline;
  };

  // Makes the estimator with this many `samples` and this `baseline`. Throws if `samples` is less
  // than 1.
  explicit ScoreFunction(int64_t samples = 1, Baseline baseline = {});
  // Does the same, from `options`.
  explicit ScoreFunction(Options options)
      : ScoreFunction(options.samples, std::move(options.baseline)) {}

  Draw draw(const Site& site) const override;
  bool biased() const override { return baseline_.biased(); }
  Guarantee guarantee() const override { return biased() ? Guarantee::kNone : Guarantee::kAnyCost; }

 private:
  int64_t samples_;
  Baseline baseline_;
};

}  // namespace aleator
