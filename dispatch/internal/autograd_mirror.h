// Note [Wrappers and autograd]
// Autograd records on inner tensors, so the backward pass runs no hook. But parts of autograd
// bypass the dispatcher and look at the wrapper itself: custom Functions, `backward()`, hooks,
// `.grad`. If it seemed to need no gradient they would drop gradients silently. So a wrapper whose
// inner tensor requires grad has a `MirrorNode` as its grad_fn, which leads to the inner tensor's.
// Ordinary operators never go through it. Any other grad_fn on a wrapper was left by a custom
// Function, and is noticed when the inner tensor is next read.
#pragma once

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {

class MirrorNode : public torch::autograd::Node {
 public:
  MirrorNode(const WrapperType& type, const at::Tensor& inner);

  std::string name() const override { return "Wrapped"; }
  bool has_hooks() const { return !tensor_pre_hooks_.empty() || !retains_grad_hooks_.empty(); }

 protected:
  // Refuses. A subclass that knows how to turn the gradient into the inner tensor's overrides it.
  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override;

 private:
  const WrapperType* type_;
};

void mirror(Wrapper& wrapper, const NodePtr& node);

}  // namespace aleator::internal
