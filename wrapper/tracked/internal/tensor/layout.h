// Moves the samples of physical tensors to where an operator needs them. The examples are for the
// plates (a, b).
#pragma once

#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {

// Joins the samples along a logical dimension, and parts them again.
// Logical [2, 3], dim 1:  [A, B, 2, 3] <-> [2, A * B * 3].
at::Tensor fold(const at::Tensor& tensor, const PlateSet& plates, int64_t dim);
at::Tensor unfold(const at::Tensor& folded, const PlateSet& plates, int64_t dim);

// One sample of a physical tensor that has `own`, some of `plates`, as a view. Its index differs
// from plate to plate, so that it would notice two plates being swapped. Zeros if a plate is empty.
at::Tensor some_sample(at::Tensor physical, const PlateSet& own, const PlateSet& plates);

}  // namespace aleator::internal
