// The kernel of `estimate_advantages`. See Note [Fast paths].
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal::cpu {

// A `Rollout` as plain tensors of one shape, with the steps last. The numbers have one dtype, and
// all but the first two tensors may be undefined.
struct Steps {
  at::Tensor costs;
  at::Tensor values;
  at::Tensor bootstrap;
  at::Tensor alive;
  at::Tensor terminated;
  at::Tensor truncated;
  double discount;
  double gae_lambda;
};

// The `values` and `carry` of `Advantages`. Undefined if it declines.
std::pair<at::Tensor, at::Tensor> advantages(const Steps& steps);

}  // namespace aleator::internal::cpu
