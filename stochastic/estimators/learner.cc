#include "aleator/stochastic/estimators/learner.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

#include "aleator/wrapper/tracked/stacking.h"

namespace aleator::internal {
namespace {

// The state is these three, then the parameters, then Adam's two moments.
enum Field : uint8_t { kSteps, kCentre, kVariance, kFields };

}  // namespace

Learner::Learner(const EstimatorState& state, const Site& site, int64_t size,
                 c10::function_ref<at::Tensor()> initial, double learning_rate)
    : slot_(state.slot(site, kFields + 3 * size)),
      start_(slot_.get()),
      learning_rate_(learning_rate) {
  if (!start_.defined()) {
    start_ =
        at::cat({at::zeros(kFields, at::kDouble), initial(), at::zeros(2 * size, at::kDouble)});
  }
  parameters_ = start_.narrow(0, kFields, size).clone().requires_grad_();
  centre_ = start_[kCentre].item<double>();
  spread_ = std::sqrt(std::max(0.0, start_[kVariance].item<double>()));
}

void Learner::learn(const at::Tensor& loss, const at::Tensor& signal) const {
  if (std::exchange(*learned_, true) || !loss.requires_grad()) return;
  const at::Tensor gradient =
      torch::autograd::grad({stacked_of(loss).mean()}, {parameters_}, {}, /*retain_graph=*/true,
                            /*create_graph=*/false, /*allow_unused=*/true)[0];
  const at::NoGradGuard no_grad;
  // Another graph may have taken a step since this one drew.
  const at::Tensor stored = slot_.get();
  const at::Tensor next = (stored.defined() ? stored : start_).clone();
  auto fields = next.accessor<double, 1>();
  const double steps = fields[kSteps] = std::max(0.0, fields[kSteps]) + 1;
  const double share = std::max(0.05, 1 / steps);
  const at::Tensor values = stacked_of(signal);
  fields[kCentre] += share * (values.mean().item<double>() - fields[kCentre]);
  fields[kVariance] +=
      share * ((values - fields[kCentre]).square().mean().item<double>() - fields[kVariance]);

  if (gradient.defined()) {
    constexpr double kFirst = 0.9;
    constexpr double kSecond = 0.99;
    const std::vector<at::Tensor> parts = next.slice(0, kFields).chunk(3);
    parts[1].lerp_(gradient, 1 - kFirst);
    parts[2].lerp_(gradient.square(), 1 - kSecond);
    const at::Tensor size = (parts[2] / (1 - std::pow(kSecond, steps))).sqrt_().add_(1e-30);
    parts[0].addcdiv_(parts[1], size, -learning_rate_ / (1 - std::pow(kFirst, steps)));
  }
  slot_.set(next);
}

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
          .split_with_sizes({hidden_ * inputs_, hidden_, hidden_, inputs_, 1});
  const at::Tensor x = input / std::sqrt(std::max<int64_t>(1, inputs_));
  const at::Tensor hidden = at::linear(x, parts[0].view({hidden_, inputs_}) * 2, parts[1]).tanh();
  const at::Tensor output =
      (hidden * parts[2]).sum() / std::sqrt(hidden_) + (x * parts[3]).sum() + parts[4].sum();
  return output * learner.spread();
}

at::Tensor features_of(const std::vector<at::Tensor>& tensors) {
  std::vector<at::Tensor> parts;
  for (const at::Tensor& t : tensors) parts.push_back(t.detach().to(at::kDouble).flatten());
  if (parts.empty()) return at::zeros(0, at::kDouble);
  constexpr double kLimit = 1e4;
  return at::cat(parts).nan_to_num(0, kLimit, -kLimit).asinh();
}

std::vector<at::Tensor> slopes(const std::vector<at::Tensor>& outputs,
                               const std::vector<at::Tensor>& weights,
                               const std::vector<at::Tensor>& inputs) {
  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    roots.push_back(stacked_of(outputs[i]));
    seeds.push_back(spread(weights[i], plates_of(outputs[i])).to(roots.back().options()));
  }
  std::vector<at::Tensor> found(inputs.size());
  if (!roots.empty()) {
    found = torch::autograd::grad(roots, inputs, seeds, /*retain_graph=*/true,
                                  /*create_graph=*/true, /*allow_unused=*/true);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!found[i].defined()) found[i] = at::zeros_like(inputs[i]);
  }
  return found;
}

}  // namespace aleator::internal
