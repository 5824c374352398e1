#include "aleator/stochastic/estimators/internal/network.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "aleator/stochastic/estimator_tools.h"

namespace aleator::internal {

Learner SmallNetwork::learner(const EstimatorState& state, const Site& site,
                              double learning_rate) const {
  const int64_t first_layer = hidden_ * (inputs_ + 1);
  const int64_t last_layer = hidden_ + inputs_ + 1;
  const auto initial = [&] {
    // Its own generator, so that the model's random stream is the same on every step.
    const at::Generator generator = at::detail::createCPUGenerator(0);
    return at::cat(
        {at::randn(first_layer, generator, at::kDouble), at::zeros(last_layer, at::kDouble)});
  };
  return {state, site, first_layer + last_layer, initial, learning_rate};
}

// Each sum is scaled by its length, so that one learning rate suits any size.
at::Tensor SmallNetwork::operator()(const Learner& learner, const at::Tensor& input) const {
  const std::vector<at::Tensor> parts =
      learner.parameters()
          .to(input.options())
          .split_with_sizes({hidden_ * inputs_, hidden_, hidden_ + inputs_, 1});
  const at::Tensor x = input / std::sqrt(std::max<int64_t>(1, inputs_));
  const at::Tensor hidden = at::linear(x, parts[0].view({hidden_, inputs_}) * 2, parts[1]).tanh();
  const at::Tensor both = at::cat({hidden / std::sqrt(hidden_), x});
  return at::linear(both, parts[2].unsqueeze(0), parts[3]).squeeze(0) *
         learner.spread_tensor().to(input.scalar_type());
}

at::Tensor features_of(const std::vector<at::Tensor>& tensors) {
  std::vector<at::Tensor> parts;
  for (const at::Tensor& t : tensors) parts.push_back(t.detach().to(at::kDouble).flatten());
  if (parts.empty()) return at::zeros(0, at::kDouble);
  constexpr double kLimit = 1e4;
  return at::cat(parts).nan_to_num(0, kLimit, -kLimit).asinh();
}

std::vector<at::Tensor> gradients_of_sum(const std::vector<at::Tensor>& outputs,
                                         const std::vector<at::Tensor>& weights,
                                         const std::vector<at::Tensor>& inputs) {
  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    roots.push_back(physical_of(outputs[i]));
    seeds.push_back(spread(weights[i], plates_of(outputs[i])).to(roots.back().options()));
  }
  std::vector<at::Tensor> found = ext::differentiable_gradients(roots, inputs, seeds);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!found[i].defined()) found[i] = at::zeros_like(inputs[i]);
  }
  return found;
}

}  // namespace aleator::internal
