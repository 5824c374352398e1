#include "aleator/stochastic/internal/compiled/gradients.h"

#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/mode.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"

namespace aleator::internal {
namespace {

// Threads may share a leaf. An uncompiled backward pass adds to its gradient under the lock of the
// leaf's autograd node. If there is no such node, making one would cost more than a small step, so
// this takes the lock under which one is made.
void accumulate(const at::Tensor& leaf, at::Tensor gradient) {
  const at::NoGradGuard no_grad;
  if (!any_mode_active()) {
    torch::autograd::AutogradMeta& meta = *torch::autograd::impl::get_autograd_meta(leaf);
    const std::lock_guard lock(meta.mutex_);
    at::Tensor& total = meta.mutable_grad();
    const bool is_simple =
        total.defined() ? is_ordinary(total) : gradient.strides() == leaf.strides();
    if (is_simple && meta.grad_accumulator_.expired()) {
      total.defined() ? total.add_(gradient) : total = std::move(gradient);
      return;
    }
  }
  torch::autograd::variable_list one;
  one.push_back(std::move(gradient));
  if (const auto node = torch::autograd::impl::grad_accumulator(leaf)) (*node)(std::move(one));
}

// Whether a hook runs as the leaf gets its gradient, as DistributedDataParallel's does. Such a hook
// needs a real backward pass around it.
bool awaits_gradient(const at::Tensor& leaf) {
  namespace impl = torch::autograd::impl;
  const auto node = impl::try_get_grad_accumulator(leaf);
  return !impl::hooks(leaf).empty() || impl::post_acc_grad_hooks(leaf) != nullptr ||
         (node && (!node->pre_hooks().empty() || !node->post_hooks().empty()));
}

}  // namespace

void StepResult::deliver() {
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> of_inputs;
  for (Gradient& gradient : gradients) {
    if (!gradient.is_input && is_ordinary(gradient.value) && !awaits_gradient(gradient.of)) {
      accumulate(gradient.of, std::move(gradient.value));
      continue;
    }
    inputs.push_back(gradient.of);
    of_inputs.push_back(gradient.value);
  }
  gradients.clear();
  if (!inputs.empty()) torch::autograd::backward(inputs, of_inputs);
}

bool has_gradient_hooks(const at::Tensor& leaf) {
  size_t hooks = torch::autograd::impl::hooks(leaf).size();
  // One of them runs those that C++ registered, which may be none.
  const auto& list = torch::autograd::impl::get_autograd_meta(leaf)->cpp_hooks_list_;
  if (hooks > 0 && list && std::ranges::all_of(*list, std::logical_not())) --hooks;
  return hooks > 1 || (hooks == 1 && !has_emptied_hook(leaf));
}

Leaves leaves_behind(const std::vector<at::Tensor>& roots, uint64_t since) {
  Leaves leaves;
  for_each_node(roots, [&](const NodePtr& node) {
    const auto* accumulator = dynamic_cast<const torch::autograd::AccumulateGrad*>(node.get());
    if (accumulator != nullptr) leaves.all.push_back(accumulator->variable);
    if (accumulator != nullptr && has_gradient_hooks(accumulator->variable)) {
      leaves.graph_break = {
          "a parameter has a hook on its gradient, which a replay would not run; use "
          "register_post_accumulate_grad_hook"};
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
