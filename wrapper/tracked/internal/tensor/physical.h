// Lines physical tensors up for an operator, and makes its results tracked tensors again.
// See Note [Logical and physical]. The examples are for the plates (a, b).
#pragma once

#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {

// The physical tensor, viewed so that it broadcasts against others that have `plates` and `rank`
// logical dimensions. Plate a over logical [3], rank 2:  [A, 3] -> [A, 1, 1, 3].
at::Tensor aligned(const at::Tensor& tensor, const PlateSet& plates, int64_t rank);

// The physical tensor, expanded without copying. Plate b over logical [3]:  [B, 3] -> [A, B, 3].
at::Tensor spread(const at::Tensor& tensor, const PlateSet& plates);

// `tensor` at one index of a plate that it has, for each index of the plates of `index`, which is
// an integer scalar. It keeps the dependence of `tensor`.
// Plates (a, b) over logical [3], picking b by an index on c:  [A, B, 3] -> [A, C, 3].
at::Tensor picked(const at::Tensor& tensor, const Plate& plate, const at::Tensor& index);

// Joins the samples along a logical dimension, and parts them again.
// Logical [2, 3], dim 1:  [A, B, 2, 3] <-> [2, A * B * 3].
at::Tensor fold(const at::Tensor& tensor, const PlateSet& plates, int64_t dim);
at::Tensor unfold(const at::Tensor& folded, const PlateSet& plates, int64_t dim);

// An alias of `t` whose leading logical dimensions are these plates.
// Plate b over logical [A, 3], hiding a:  [B, A, 3] -> [A, B, 3], over logical [3].
at::Tensor hide_dims(const at::Tensor& t, c10::ArrayRef<Plate> plates, std::string_view operation,
                     Dependence more = {});
// The permutation that takes physical dimensions in the order of `set` to the order of `wanted`.
c10::DimVector order_of(c10::ArrayRef<Plate> wanted, const PlateSet& set, int64_t dims);

// One sample of a physical tensor that has `own`, some of `plates`, as a view. Its index differs
// from plate to plate, so that it would notice two plates being swapped. Zeros if a plate is empty.
at::Tensor some_sample(at::Tensor physical, const PlateSet& own, const PlateSet& plates);

// A tracked tensor for a result with memory of its own. If its samples are interleaved or shared it
// copies them apart, so that each can be viewed and written like the result for one sample.
at::Tensor fresh_result(at::Tensor physical, const PlateSet& plates, Dependence dependence);

// A tracked tensor that shares memory with `base`, which may be plain.
at::Tensor alias_result(at::Tensor physical, const PlateSet& plates, Dependence dependence,
                        const at::Tensor& base);

}  // namespace aleator::internal
