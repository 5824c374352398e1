// Note [Wrappers and autograd]
// Autograd records on inner tensors, so the backward pass runs no hook. But parts of autograd
// bypass the dispatcher and look at the wrapper itself: custom Functions, `backward()`, hooks,
// `.grad`. If it seemed to need no gradient they would drop gradients silently. So a wrapper has
// one of three stand-ins:
//
// - A transparent one has its inner tensor's own node: see shared_autograd.h.
// - A compound one has a node that differentiates its values by its parts.
// - Any other, such as a tracked one, has a `MirrorNode` if its inner tensor requires grad. That
//   leads to the inner tensor's node, and ordinary operators never go through it.
//
// Any other grad_fn on a wrapper was left by a custom Function, and is noticed when the inner
// tensor is next read.
#pragma once

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {

class MirrorNode : public torch::autograd::Node {
 public:
  MirrorNode(const WrapperType& type, const at::Tensor& inner);
  MirrorNode(const WrapperType& type, torch::autograd::edge_list&& edges);

  std::string name() const override { return "Wrapped"; }
  bool has_hooks() const { return !tensor_pre_hooks_.empty() || !retains_grad_hooks_.empty(); }

 protected:
  // Refuses. A subclass that knows how to turn the gradient into the inner tensor's overrides it.
  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override;

 private:
  const WrapperType* type_;
};

// Invalid for a view that autograd can no longer follow. torch says so if the view is ever used.
torch::autograd::Edge edge_to(const at::Tensor& inner);

void mirror(Wrapper& wrapper, const NodePtr& node);

}  // namespace aleator::internal
