// The baseline of NVIL.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator {

// A baseline that learns to predict the cost.
//
//   Learned baseline;  // once, outside the loop
//   graph.sample("z", q, ScoreFunction(1, baseline.given(x)));
//
// Its input is the distribution's parameters unless it is `given` another. The input is detached,
// so that the baseline's training leaves the model's gradients alone.
//
// Mnih and Gregor, "Neural Variational Inference and Learning in Belief Networks", 2014.
class Learned final : public Baseline {
 public:
  // The settings of the network that trains itself.
  struct Options {
    // The width of its hidden layer.
    int64_t hidden = 32;
    // The learning rate of its own Adam.
    double learning_rate = 0.01;
  };
  // A function from the input to one real number.
  using Network = std::function<at::Tensor(const at::Tensor&)>;

  // Uses a small network that trains itself, with the default options.
  Learned() : Learned(Options()) {}
  // Uses a small network that trains itself. Throws if `hidden` is less than 1, or if
  // `learning_rate` is negative.
  explicit Learned(Options options);

  // Uses a `network` of yours. The surrogate gives it the gradient of its squared error times
  // `loss_weight`, for your optimiser, so it should share no parameter with the model.
  //
  // Throws if `network` is empty or `loss_weight` is negative. The draw throws if the network does
  // not return one real number, or if no input is given and the distribution has several
  // parameters.
  explicit Learned(Network network, double loss_weight = 1);

  // Returns the same baseline, sharing what it learns, with this `input`. Throws if that is
  // undefined.
  [[nodiscard]] Learned given(const at::Tensor& input) const;

 private:
  using Predict = std::function<Estimate(const Site&, const at::Tensor& input)>;
  Learned(Options options, const EstimatorState& state);
  Learned(Predict predict, const EstimatorState& state, const at::Tensor& input);

  Predict predict_;
};

}  // namespace aleator
