// Arithmetic that stays right, with finite gradients, at probabilities of exactly 0.
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal {

// log(p), with gradient 0 rather than NaN where p is 0.
at::Tensor log_of(const at::Tensor& p);
// log(1 - p), likewise where p is 1.
at::Tensor log_of_complement(const at::Tensor& p);

// weight * x, but 0 where the weight is 0 and x is not finite: the limit of p log p.
at::Tensor weigh(const at::Tensor& weight, const at::Tensor& x);

}  // namespace aleator::internal
