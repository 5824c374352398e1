// One autograd node for a result that a plain loop computed. See Note [Fast paths].
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace aleator::internal::cpu {

struct Fused {
  // The gradient of each input from that of the result, which is contiguous. It may leave out
  // those that are not `wanted`.
  std::function<std::vector<at::Tensor>(
      const at::Tensor& gradient, c10::ArrayRef<at::Tensor> inputs, c10::ArrayRef<bool> wanted)>
      gradients;
  // The same result by operators, for a gradient that is itself to be differentiated.
  std::function<at::Tensor(c10::ArrayRef<at::Tensor> inputs)> by_operators;
};

// Does nothing unless an input needs a gradient. All are plain, and have no tangent.
void set_fused_history(at::Tensor& result, c10::ArrayRef<at::Tensor> inputs, Fused fused);

}  // namespace aleator::internal::cpu
