// Baselines for `ScoreFunction` and `Graph::score`: guesses at a sample's cost that do not depend
// on that sample. They lower the variance and, unless they are `biased`, leave the mean alone.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// A handle: copies share any state, and the subclasses add only constructors.
class Baseline {
 public:
  using Estimate = decltype(Draw::baseline);
  // Called as the draw is made, with its plate of samples. May return null for no baseline.
  using Prepare = std::function<Estimate(const Site&, const std::optional<Plate>&)>;

  // Leave-one-out for the costs that allow it, and none for the others.
  Baseline();

  Estimate prepare(const Site& site, const std::optional<Plate>& samples) const {
    return prepare_(site, samples);
  }

  const EstimatorState& state() const { return state_; }
  // Whether it changes the gradient's mean, by design.
  bool biased() const { return biased_; }

  explicit Baseline(Prepare prepare, EstimatorState state = {}, bool biased = false)
      : prepare_(std::move(prepare)), state_(std::move(state)), biased_(biased) {}

 private:
  Prepare prepare_;
  EstimatorState state_;
  bool biased_ = false;
};

class NoBaseline final : public Baseline {
 public:
  NoBaseline();
};

// The mean cost of the draw's other samples, or else of the other particles. Throws if there are
// none, or if a cost mixes them (as `logsumexp` over their plate does).
//
// Kool, van Hoof and Welling, "Buy 4 REINFORCE Samples, Get a Baseline for Free!", 2019.
class LeaveOneOut final : public Baseline {
 public:
  LeaveOneOut();
  // Across a plate of yours, such as the answers to one prompt: RLOO. An index that is masked at
  // every step is left out.
  explicit LeaveOneOut(const Plate& over);
};

// GRPO's advantage: (cost - mean) / (standard deviation + 1e-4) across the plate, with n - 1 in the
// variance. Biased. An index that is masked at every step is left out.
//
// Shao et al., "DeepSeekMath: Pushing the Limits of Mathematical Reasoning in Open Language
// Models", 2024.
class Standardized final : public Baseline {
 public:
  explicit Standardized(const Plate& over);
};

// An exponential moving average of the costs of earlier steps, one for each draw, by name. Make it
// once, outside the training loop. It starts from the first step's cost rather than from 0.
class MovingAverage final : public Baseline {
 public:
  struct Options {
    double decay = 0.9;
  };

  MovingAverage() : MovingAverage(Options()) {}
  explicit MovingAverage(double decay) : MovingAverage(decay, EstimatorState("MovingAverage")) {}
  explicit MovingAverage(Options options) : MovingAverage(options.decay) {}

 private:
  MovingAverage(double decay, const EstimatorState& state);
};

}  // namespace aleator
