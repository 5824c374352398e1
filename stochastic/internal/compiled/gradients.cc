#include "aleator/stochastic/internal/compiled/gradients.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/stochastic/internal/credit/autograd_graph.h"

namespace aleator::internal {
namespace {

// Threads may share parameters.
std::mutex& mutex_of(const at::Tensor& leaf) {
  constinit static std::array<std::mutex, 61> mutexes;
  return mutexes.at(reinterpret_cast<uintptr_t>(leaf.unsafeGetTensorImpl()) % mutexes.size());
}

void accumulate(const at::Tensor& leaf, at::Tensor gradient) {
  const at::NoGradGuard no_grad;
  const std::lock_guard lock(mutex_of(leaf));
  at::Tensor& total = leaf.mutable_grad();
  if (total.defined()) {
    total.add_(gradient);
  } else {
    const bool lies_alike =
        gradient.strides() == leaf.strides() || (gradient.is_contiguous() && leaf.is_contiguous());
    total = lies_alike ? std::move(gradient) : at::empty_like(leaf).copy_(gradient);
  }
}

}  // namespace

void StepResult::deliver() && {
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> of_inputs;
  for (Gradient& gradient : gradients) {
    const at::Tensor& before = gradient.is_input ? gradient.value : gradient.of.grad();
    const bool is_dense = is_ordinary(gradient.value) && (!before.defined() || is_ordinary(before));
    if (!gradient.is_input && is_dense) {
      accumulate(gradient.of, std::move(gradient.value));
      continue;
    }
    inputs.push_back(gradient.of);
    of_inputs.push_back(gradient.value);
  }
  if (!inputs.empty()) torch::autograd::backward(inputs, of_inputs);
}

bool has_gradient_hooks(const at::Tensor& leaf) {
  namespace impl = torch::autograd::impl;
  const auto node = impl::try_get_grad_accumulator(leaf);
  return !impl::hooks(leaf).empty() || impl::post_acc_grad_hooks(leaf) != nullptr ||
         (node && (!node->pre_hooks().empty() || !node->post_hooks().empty()));
}

Leaves leaves_behind(const std::vector<at::Tensor>& roots, uint64_t since) {
  Leaves leaves;
  for_each_node(roots, [&](const NodePtr& node) {
    const auto* accumulator = dynamic_cast<const torch::autograd::AccumulateGrad*>(node.get());
    if (accumulator != nullptr) leaves.all.push_back(accumulator->variable);
    if (accumulator != nullptr && has_gradient_hooks(accumulator->variable)) {
      leaves.graph_break = {
          "a parameter has a hook, as under DistributedDataParallel, which a replay would not run"};
    } else if (accumulator == nullptr && node->sequence_nr() < since) {
      leaves.graph_break = {
          "it uses a value that was computed from a parameter beforehand; compute "
          "that inside the model, or give it as an input"};
    } else if (node->name() == kCheckpointNode) {
      leaves.graph_break = {"it has a reentrant checkpoint; use use_reentrant=False"};
    }
  });
  return leaves;
}

}  // namespace aleator::internal
