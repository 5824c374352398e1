// Baselines for `ScoreFunction` and `Graph::score`.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// A guess at a sample's cost that does not depend on that sample. Subtracting it lowers the
// gradient's variance and, unless the baseline is `biased`, leaves the mean alone.
//
// It is a handle: copies share any state, and the subclasses add only constructors.
class Baseline {
 public:
  // What a baseline is for one draw.
  using Estimate = aleator::Estimate;
  // A function that is called as the draw is made, with its site and its plate of samples, and
  // returns that draw's `Estimate`. It may return null for no baseline.
  using Prepare = std::function<Estimate(const Site&, const std::optional<Plate>&)>;

  // Makes the default baseline: leave-one-out where there are several samples or particles that the
  // cost does not mix, and otherwise none.
  Baseline();

  // Returns the estimate for the draw at `site` with these `samples`, or null for none. An
  // estimator of your own can use it as its `Draw::baseline`. Throws if the baseline does not fit
  // the draw.
  Estimate prepare(const Site& site, const std::optional<Plate>& samples) const {
    return prepare_(site, samples);
  }

  // Returns what the baseline keeps between steps.
  const EstimatorState& state() const { return state_; }
  // Returns whether the baseline changes the gradient's mean, by design.
  bool biased() const { return biased_; }

  // Makes a new kind of baseline from `prepare`. `state` is what that function keeps between steps,
  // and `biased` says whether it changes the gradient's mean.
  explicit Baseline(Prepare prepare, EstimatorState state = {}, bool biased = false)
      : prepare_(std::move(prepare)), state_(std::move(state)), biased_(biased) {}

 private:
  Prepare prepare_;
  EstimatorState state_;
  bool biased_ = false;
};

// Subtracts nothing from the costs.
class NoBaseline final : public Baseline {
 public:
  // Makes the baseline.
  NoBaseline();
};

// The mean cost of the other samples.
//
// Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.
class LeaveOneOut final : public Baseline {
 public:
  // Compares across the draw's own samples, or else across the particles. The graph throws if there
  // are neither, or if a cost mixes them, as `logsumexp` over their plate does.
  LeaveOneOut();

  // Compares the cost to go across `over`, such as the plate of the answers to one prompt: RLOO. An
  // index that is masked at every step is left out.
  //
  // A cost may reduce `over` by `max`, `logsumexp` or `log_mean_exp`, and then be scaled or added
  // to. Each member's baseline is that cost with the mean of the others in its own place.
  //
  // Throws if `over` is ordered or has fewer than 2 indices. The graph throws if the draw lacks the
  // plate, or if a cost lacks or mixes it and none is such a reduction.
  explicit LeaveOneOut(const Plate& over);
};

// GRPO's advantage: `(cost - mean) / (standard_deviation + 1e-4)` across a plate, with n - 1 in the
// variance. It is biased. An index that is masked at every step is left out.
//
// Shao et al., "DeepSeekMath: Pushing the Limits of Mathematical Reasoning in Open Language
// Models", 2024.
class Standardized final : public Baseline {
 public:
  // Compares across `over`. Throws if that is ordered or has fewer than 2 indices. The graph throws
  // if the draw lacks the plate or depends on a marginalized draw, or if a cost lacks or mixes the
  // plate.
  explicit Standardized(const Plate& over);
};

// An exponential moving average of the costs of earlier steps, one for each draw, by name. Make it
// once, outside the training loop. The average starts from the first step's cost, not from 0.
class MovingAverage final : public Baseline {
 public:
  // The settings of `MovingAverage`.
  struct Options {
    // The share of the old average that each step keeps.
    double decay = 0.9;
  };

  // Makes the baseline with the default decay.
  MovingAverage() : MovingAverage(Options()) {}
  // Makes the baseline. Throws unless `decay` is at least 0 and less than 1.
  explicit MovingAverage(double decay) : MovingAverage(decay, EstimatorState("MovingAverage")) {}
  // Does the same, from `options`.
  explicit MovingAverage(Options options) : MovingAverage(options.decay) {}

 private:
  MovingAverage(double decay, const EstimatorState& state);
};

}  // namespace aleator
