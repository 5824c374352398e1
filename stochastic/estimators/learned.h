// A baseline that learns to predict the cost.
//
//   Learned baseline;                                  // once, outside the loop
//   graph.sample("z", q, ScoreFunction(1, baseline.given(x)));
//
// Its input is the distribution's parameters unless it is `given` another, and is detached, so that
// its training leaves the model's gradients alone.
//
// Mnih and Gregor, "Neural Variational Inference and Learning in Belief Networks", 2014.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator {

class Learned final : public Baseline {
 public:
  struct Options {
    int64_t hidden = 32;
    double learning_rate = 0.01;
  };
  // From the input to one number.
  using Network = std::function<at::Tensor(const at::Tensor&)>;

  // A small network that trains itself.
  Learned() : Learned(Options()) {}
  explicit Learned(Options options);
  // A network of yours. The surrogate gives it the gradient of its squared error times
  // `loss_weight`, for your optimiser, so it should share no parameter with the model.
  explicit Learned(Network network, double loss_weight = 1);

  // The same baseline, with this input.
  [[nodiscard]] Learned given(const at::Tensor& input) const;

 private:
  using Predict = std::function<Estimate(const Site&, const at::Tensor& input)>;
  Learned(Options options, const EstimatorState& state);
  Learned(Predict predict, const EstimatorState& state, const at::Tensor& input);

  Predict predict_;
};

}  // namespace aleator
