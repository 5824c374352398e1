// A transparent wrapper's part in Note [Wrappers and autograd]. It has the same edge as its inner
// tensor: the same grad_fn, or for a leaf the same accumulator. So whatever autograd does with the
// wrapper, it does with the inner tensor.
#pragma once

#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {

// A friend of `Wrapper`.
class SharedAutograd {
 public:
  class Meta;

  // After an operator that may have changed the shape or the history of any tensor.
  static void follow_write(const at::Tensor& tensor);
};

}  // namespace aleator::internal
