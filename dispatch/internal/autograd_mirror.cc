#include "aleator/dispatch/internal/autograd_mirror.h"

#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/autograd_nodes.h"
#include "aleator/dispatch/mode.h"

namespace aleator::internal {
namespace {

using torch::autograd::AutogradMeta;
using torch::autograd::Edge;

class MirrorMeta final : public AutogradMeta {
 public:
  MirrorMeta(const Wrapper& wrapper, const NodePtr& node)
      : AutogradMeta(nullptr, false, Edge(node, 0)), wrapper_(&wrapper), node_(node) {}

  // Null once a custom Function has replaced it.
  const MirrorNode* node() const {
    return grad_fn_ == node_ ? static_cast<const MirrorNode*>(node_.get()) : nullptr;
  }

  const at::Tensor& grad() const override {
    const Wrapper& wrapper = *wrapper_;
    // `node()` first: after a custom Function, reading the inner tensor would destroy this object.
    TORCH_CHECK(node() != nullptr && (wrapper.inner().is_leaf() || wrapper.inner().retains_grad()),
                "grad: this ", wrapper.type().name(),
                " tensor is not a leaf; read the gradient of the plain tensor that it came from");
    const at::Tensor& gradient = wrapper.inner().grad();
    wrapped_gradient_ = gradient.defined() ? wrapper.rewrap(gradient) : at::Tensor();
    return wrapped_gradient_;
  }

  // A custom Function clears the gradient of an input that it wrote to, which is never a leaf.
  at::Tensor& mutable_grad() override {
    TORCH_CHECK(node() == nullptr || !wrapper_->inner().is_leaf(),
                "grad: cannot set the gradient of a ", wrapper_->type().name(),
                " tensor; set that of the plain tensor that it came from");
    TORCH_CHECK(wrapper_->is_alone(), "a custom autograd Function wrote to a ",
                wrapper_->type().name(),
                " tensor that has aliases, which would lose its gradient; ",
                "give it a clone, or call it through deterministic");
    return wrapped_gradient_;
  }

 private:
  const Wrapper* wrapper_;
  NodePtr node_;
  mutable at::Tensor wrapped_gradient_;
};

// The leaves that need a gradient behind a wrapper's values, which it keeps beside its parts.
torch::autograd::edge_list hidden_leaves(const Wrapper& wrapper) {
  const ModesOff unseen;
  const at::AutoGradMode with_gradient(true);
  torch::autograd::edge_list leaves;
  visit_nodes(edge_to(wrapper.values()).function, [&](const NodePtr& node) {
    if (is_sink(*node)) leaves.emplace_back(node, 0);
  });
  return leaves;
}

}  // namespace

Edge edge_to(const at::Tensor& inner) {
  try {
    return torch::autograd::impl::gradient_edge(inner);
  } catch (const c10::Error&) {
    return {};
  }
}

MirrorNode::MirrorNode(const WrapperType& type, const at::Tensor& inner)
    : MirrorNode(type, torch::autograd::edge_list{edge_to(inner)}) {}

MirrorNode::MirrorNode(const WrapperType& type, torch::autograd::edge_list&& edges)
    : Node(/*sequence_nr=*/at::sequence_number::peek(), std::move(edges)), type_(&type) {}

torch::autograd::variable_list MirrorNode::apply(torch::autograd::variable_list&& /*gradients*/) {
  TORCH_CHECK(false, "backward: cannot differentiate a ", type_->name(),
              " tensor itself, as a custom Function does; ", type_->way_out(),
              ", or make the type a CompoundWrapper, with each tensor that it holds as a part");
}

void mirror(Wrapper& wrapper, const NodePtr& node) {
  if (wrapper.is_inference()) return;
  expect_gradient(*node, at::device(wrapper.device()).dtype(wrapper.dtype()), wrapper.sym_sizes());
  wrapper.set_autograd_meta(std::make_unique<MirrorMeta>(wrapper, node));
}

}  // namespace aleator::internal

namespace aleator {

void Wrapper::start_autograd(bool has_own_values) {
  is_transparent_ = is_transparent_ && !has_own_values;
  if (is_transparent_) return share_autograd();
  if (inner_.requires_grad()) return mirror_autograd();
  if (!has_own_values || !c10::isFloatingType(data_type_.toScalarType())) return;
  if (torch::autograd::edge_list leaves = internal::hidden_leaves(*this); !leaves.empty())
    internal::mirror(*this, internal::make_node<internal::MirrorNode>(*type_, std::move(leaves)));
}

void Wrapper::mirror_autograd() {
  internal::mirror(*this, internal::make_node<internal::MirrorNode>(*type_, inner_));
}

void Wrapper::follow_autograd() {
  if (is_transparent_) return share_autograd();
  const auto& meta = static_cast<const torch::autograd::AutogradMeta&>(*autograd_meta());
  if (typeid(meta) == typeid(internal::MirrorMeta)) {
    if (const auto* node = static_cast<const internal::MirrorMeta&>(meta).node()) {
      TORCH_CHECK(!node->has_hooks(),
                  "register_hook, retain_grad: gradients do not pass through a ", type_->name(),
                  " tensor itself; call this on a plain one: ", type_->way_out());
      return;
    }
  }
  if (meta.grad_fn_) return adopt_custom_function();
  if (!meta.requires_grad_) return;
  // The user has asked the wrapper to require grad.
  if (!inner_.requires_grad()) inner_.requires_grad_(true);
  mirror_autograd();
}

}  // namespace aleator
