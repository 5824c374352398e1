// The small network that `Learned`, `Relax` and `Lax` train.
#pragma once

#include "aleator/stochastic/learner.h"

namespace aleator::internal {

// A network from a vector to a number, with one hidden layer, that starts out as 0. Its layers
// are views of the learner's one vector. A torch::nn::Linear would own its weights, and making one
// would draw from the generator that the model uses.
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
std::vector<at::Tensor> gradients_of_sum(const std::vector<at::Tensor>& outputs,
                                         const std::vector<at::Tensor>& weights,
                                         const std::vector<at::Tensor>& inputs);

}  // namespace aleator::internal
