// One step of the forward algorithm. See Note [Fast paths].
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal::cpu {

// With x the sum of the `terms`, each [rows, from], and the table [from, to]: the largest x of each
// row, and log(exp(x - that) @ probabilities). Nullopt if it declines, or a sum is below `least`.
struct ChainStep {
  at::Tensor shift;
  at::Tensor result;
};
std::optional<ChainStep> chain_step(c10::ArrayRef<at::Tensor> terms, const at::Tensor& log_table,
                                    const at::Tensor& probabilities, double least);

}  // namespace aleator::internal::cpu
