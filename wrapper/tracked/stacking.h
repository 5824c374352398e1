// Lines stacked tensors up for an operator, and makes its results tracked tensors again.
#pragma once

#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator::internal {

// The stacked form of `tensor`, viewed so that it broadcasts against others that have `plates` and
// samples of `rank` dimensions. `plates` includes the tensor's own.
at::Tensor aligned(const at::Tensor& tensor, const PlateSet& plates, int64_t rank);

// The stacked form of `tensor`, expanded without copying to have all of `plates`.
at::Tensor spread(const at::Tensor& tensor, const PlateSet& plates);

// Every sample of `tensor` over `plates`, joined along the sample's dimension `dim`.
at::Tensor fold(const at::Tensor& tensor, const PlateSet& plates, int64_t dim);
// The stacked tensor that `folded` is the `fold` of.
at::Tensor unfold(const at::Tensor& folded, const PlateSet& plates, int64_t dim);

// One sample of a stacked tensor that has `own`, some of `plates`, as a view. Its index differs
// from plate to plate, so that it would notice two plates being swapped.
at::Tensor some_sample(at::Tensor stacked, const PlateSet& own, const PlateSet& plates);

// A tracked tensor for a result with memory of its own. If its samples are interleaved or shared it
// copies them apart, so that each can be viewed and written like the result for one sample.
at::Tensor fresh_result(at::Tensor stacked, const PlateSet& plates, Dependence dependence);

// A tracked tensor that shares memory with `base`, which may be plain.
at::Tensor alias_result(at::Tensor stacked, const PlateSet& plates, Dependence dependence,
                        const at::Tensor& base);

}  // namespace aleator::internal
