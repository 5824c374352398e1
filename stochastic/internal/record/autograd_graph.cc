#include "aleator/stochastic/internal/record/autograd_graph.h"

#include <ATen/ops/arange.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/autograd_nodes.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/mode.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {
namespace {

using GradientMap = std::function<at::Tensor(const at::Tensor&)>;

class ToLeaves final : public torch::autograd::FunctionPostHook {
 public:
  ToLeaves(std::vector<size_t> places, GradientMap map)
      : places_(std::move(places)), map_(std::move(map)) {}

  torch::autograd::variable_list operator()(
      const torch::autograd::variable_list& gradients,
      const torch::autograd::variable_list& /*inputs*/) override {
    torch::autograd::variable_list mapped = gradients;
    for (const size_t place : places_) {
      if (mapped[place].defined()) mapped[place] = map_(mapped[place]);
    }
    return mapped;
  }

 private:
  std::vector<size_t> places_;
  GradientMap map_;
};

// What is saved for a later backward pass is then a copy, which outlives the original's memory.
class OnCopies final : public Mode {
  Values handle(const Call& call) override {
    // Collectives write to their arguments, and do not declare it.
    if (aten_name(call).empty() || call.schema().hasAnyAliasInfo() || !at::GradMode::is_enabled())
      return call.run();
    return call.run(map_tensors(call.arguments(),
                                [](const at::Tensor& t) { return t.dim() > 0 ? t.clone() : t; }));
  }
};

using Nodes = absl::flat_hash_set<torch::autograd::Node*>;

void map_gradients_of_leaves(const Nodes& nodes, const GradientMap& map) {
  for (torch::autograd::Node* node : nodes) {
    std::vector<size_t> leaves;
    for (size_t i = 0; i < node->num_outputs(); ++i) {
      const NodePtr& next = node->next_edge(i).function;
      if (next && is_sink(*next)) leaves.push_back(i);
    }
    if (!leaves.empty()) node->add_post_hook(std::make_unique<ToLeaves>(std::move(leaves), map));
  }
}

bool any_is_custom(const Nodes& nodes, std::string_view name) {
  // A node's name is dear, and torch's own are all traceable.
  return std::ranges::any_of(nodes, [&](torch::autograd::Node* node) {
    return dynamic_cast<torch::autograd::TraceableFunction*>(node) == nullptr &&
           node->name() == name;
  });
}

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

void watch_gradients(c10::ArrayRef<at::Tensor> tensors,
                     const std::function<void(const at::Tensor&)>& see) {
  map_gradients_of_leaves(nodes_behind(tensors), [see](const at::Tensor& gradient) {
    if (gradient.layout() == at::kStrided) see(gradient);
    return gradient;
  });
}

bool withhold_gradients_unless_finite(const at::Tensor& total, c10::ArrayRef<at::Tensor> tensors) {
  const Nodes nodes = nodes_behind(tensors);
  if (nodes.empty()) return true;
  const at::Tensor passed = total.detach().abs().lt(kInf);
  map_gradients_of_leaves(nodes, [passed, zero = total.new_zeros({})](const at::Tensor& gradient) {
    if (gradient.layout() != at::kStrided)
      return passed.item<bool>() ? gradient : gradient.clone().zero_();
    return gradient.where(passed.to(gradient.device()), zero.to(gradient.options()));
  });
  return !any_is_custom(nodes, kCheckpointNode);
}

bool takes_gradient_in(at::ScalarType dtype, c10::ArrayRef<at::Tensor> tensors) {
  return std::ranges::any_of(nodes_behind(tensors), [&](torch::autograd::Node* node) {
    return node->num_inputs() > 0 && node->input_metadata(0).dtype() == dtype;
  });
}

std::vector<at::Tensor> gradients_with_graph(const std::vector<at::Tensor>& roots,
                                             const std::vector<at::Tensor>& leaves,
                                             const std::vector<at::Tensor>& seeds) {
  OnCopies on_copies;
  std::optional<ModeScope> scope;
  if (any_site_is_anchored || any_is_custom(nodes_behind(roots), kReshardingNode))
    scope.emplace(on_copies);
  return torch::autograd::grad(roots, leaves, seeds, /*retain_graph=*/true, /*create_graph=*/true,
                               /*allow_unused=*/true);
}

void for_each_node(c10::ArrayRef<at::Tensor> tensors,
                   c10::function_ref<void(const NodePtr&)> visit) {
  std::vector<NodePtr> roots;
  for (const at::Tensor& t : tensors)
    roots.push_back(torch::autograd::impl::gradient_edge(t).function);
  visit_nodes(roots, visit);
}

}  // namespace aleator::internal
