// A tensor that stands for another. It has a target of its own, so that code which needs no hook,
// such as a distribution's checks, can still read wrapped values quickly.
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal {

class SeeThrough : public c10::TensorImpl {
 public:
  // A tensor with every value that this one can show and no other, or null.
  virtual const at::Tensor* all_values() const { return nullptr; }

 protected:
  using TensorImpl::TensorImpl;
};

}  // namespace aleator::internal
