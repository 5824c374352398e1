// A tensor that stands for another. It has a target of its own, so that code which needs no hook,
// such as a distribution's checks, can still read wrapped values quickly.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

namespace aleator::internal {

// While true, a check of values that comes out false only chooses between two equivalent formulas.
inline thread_local bool checks_may_fail = false;

// A draw from before it was rounded, as its logarithm or its logit.
struct UnroundedDraw {
  at::Tensor latent;
  bool is_logit;
  // The narrowest that it has been rounded to.
  at::ScalarType dtype;
  // The draw's version counter then, since a later write makes the latent stale.
  uint32_t version;
};

class SeeThrough : public c10::TensorImpl {
 public:
  // A tensor with every value that this one can show and no other, or null.
  virtual const at::Tensor* all_values() const { return nullptr; }
  // A check of its values failed, and is about to throw.
  virtual void note_failure() const {}
  // For an error: which sample this index of `all_values` is in, and what the tensor depends on.
  virtual std::string describe_sample(at::IntArrayRef /*index*/) const { return ""; }
  // This tensor was drawn by `sample`, which cut the gradient of a parameter that requires one.
  virtual void note_lost_derivative() {}

  // Null unless this very tensor is a draw. See Note [Draws near an end].
  std::shared_ptr<const UnroundedDraw> unrounded;

 protected:
  using TensorImpl::TensorImpl;
};

}  // namespace aleator::internal
