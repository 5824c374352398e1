// The kernel of `sums_to_go`. See Note [Fast paths].
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal::cpu {

// For plain tensors of one shape and dtype, without gradients. Undefined if it declines.
at::Tensor sums_to_go(const at::Tensor& terms, const at::Tensor& carry);

}  // namespace aleator::internal::cpu
