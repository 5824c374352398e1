#include "aleator/stochastic/internal/record/autograd_graph.h"

#include <ATen/ops/arange.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/autograd_nodes.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {
namespace {

class FiniteCheck final : public torch::autograd::FunctionPostHook {
 public:
  FiniteCheck(std::vector<size_t> places, std::function<void()> alarm)
      : places_(std::move(places)), alarm_(std::move(alarm)) {}

  torch::autograd::variable_list operator()(
      const torch::autograd::variable_list& gradients,
      const torch::autograd::variable_list& /*inputs*/) override {
    for (const size_t place : places_) {
      const at::Tensor& gradient = gradients[place];
      if (gradient.defined() && gradient.layout() == at::kStrided && !always(gradient.isfinite()))
        alarm_();
    }
    return gradients;
  }

 private:
  std::vector<size_t> places_;
  std::function<void()> alarm_;
};

using Nodes = absl::flat_hash_set<torch::autograd::Node*>;

}  // namespace

Nodes nodes_behind(c10::ArrayRef<at::Tensor> tensors) {
  std::vector<NodePtr> roots;
  for (const at::Tensor& tensor : tensors) roots.push_back(tensor.grad_fn());
  return visit_nodes(roots, [](const NodePtr& /*node*/) {});
}

bool has_nonzero_derivative(const at::Tensor& t) {
  // The derivative of x / (x + 0) comes out as a rounding error.
  const auto is_nonzero = [](const at::Tensor& derivative, at::ScalarType dtype) {
    constexpr double kRoundings = 256;
    return !always(
        derivative.abs().le(kRoundings * epsilon_of(c10::promoteTypes(dtype, at::kFloat))));
  };
  const at::Tensor& tangent = t._fw_grad(0);
  if (tangent.defined() && is_nonzero(tangent, t.scalar_type())) return true;
  if (!t.requires_grad()) return false;
  std::vector<at::Tensor> leaves;
  visit_nodes(t.grad_fn(), [&](const NodePtr& node) {
    if (const auto* sink = dynamic_cast<const torch::autograd::AccumulateGrad*>(node.get()))
      leaves.push_back(sink->variable);
  });
  // Unequal factors, so that derivatives do not cancel.
  const at::Tensor factors = at::arange(t.numel(), t.options()).sin().add(2);
  const std::vector<at::Tensor> gradients = torch::autograd::grad(
      {t}, leaves, {factors}, /*retain_graph=*/true, /*create_graph=*/false, /*allow_unused=*/true);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const at::Tensor scale = leaves[i].detach().abs().clamp_min(1).div(std::sqrt(t.numel()));
    if (is_nonzero(gradients[i].to_dense().mul(scale), leaves[i].scalar_type())) return true;
  }
  return false;
}

bool would_mislead_a_node(const at::Tensor& root, const at::Tensor& leaf) {
  if (expects_one_backward == nullptr) return false;
  std::vector<NodePtr> touchy;
  visit_nodes(root.grad_fn(), [&](const NodePtr& node) {
    if (expects_one_backward(node)) touchy.push_back(node);
  });
  return visit_nodes(touchy, [](const NodePtr& /*node*/) {})
      .contains(torch::autograd::impl::gradient_edge(leaf).function.get());
}

void watch_gradients(c10::ArrayRef<at::Tensor> tensors, const std::function<void()>& alarm) {
  for (torch::autograd::Node* node : nodes_behind(tensors)) {
    std::vector<size_t> leaves;
    for (size_t i = 0; i < node->num_outputs(); ++i) {
      const NodePtr& next = node->next_edge(i).function;
      if (next && is_sink(*next)) leaves.push_back(i);
    }
    if (!leaves.empty())
      node->add_post_hook(std::make_unique<FiniteCheck>(std::move(leaves), alarm));
  }
}

void for_each_node(c10::ArrayRef<at::Tensor> tensors,
                   c10::function_ref<void(const NodePtr&)> visit) {
  std::vector<NodePtr> roots;
  for (const at::Tensor& t : tensors)
    roots.push_back(torch::autograd::impl::gradient_edge(t).function);
  visit_nodes(roots, visit);
}

}  // namespace aleator::internal
