// Parameters that an estimator trains by itself, with Adam, so that the user's optimiser need not
// know of them.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator::internal {

// One step's view of them. Copies are the same step.
class Learner {
 public:
  // `initial` makes a float64 vector of this size, and is called only before the first step.
  Learner(const EstimatorState& state, const Site& site, int64_t size,
          c10::function_ref<at::Tensor()> initial, double learning_rate);

  // A leaf that requires grad.
  const at::Tensor& parameters() const { return parameters_; }
  // The running mean and standard deviation of earlier steps' signals.
  double centre() const { return centre_; }
  double spread() const { return spread_; }

  // Takes a step down the mean of `loss`. Only the first call does anything.
  void learn(const at::Tensor& loss, const at::Tensor& signal) const;

 private:
  EstimatorState::Slot slot_;
  at::Tensor start_;
  at::Tensor parameters_;
  double centre_;
  double spread_;
  double learning_rate_;
  std::shared_ptr<bool> learned_ = std::make_shared<bool>(false);
};

// A network from a vector to a number, with one hidden layer, that starts out as 0.
class SmallNetwork {
 public:
  SmallNetwork(int64_t inputs, int64_t hidden) : inputs_(inputs), hidden_(hidden) {}

  Learner learner(const EstimatorState& state, const Site& site, double learning_rate) const;
  // In the units of the learner's signal.
  at::Tensor operator()(const Learner& learner, const at::Tensor& input) const;

 private:
  int64_t inputs_;
  int64_t hidden_;
};

// These tensors as one float64 vector of moderate size, with no gradient.
at::Tensor features_of(const std::vector<at::Tensor>& tensors);

// The gradient of the sum over all samples of `outputs` times `weights`, with respect to each of
// the plain `inputs`, and itself differentiable.
std::vector<at::Tensor> slopes(const std::vector<at::Tensor>& outputs,
                               const std::vector<at::Tensor>& weights,
                               const std::vector<at::Tensor>& inputs);

}  // namespace aleator::internal
