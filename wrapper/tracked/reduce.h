// Adding a plate to a tensor, and reducing one.
//
// A tensor that lacks the plate counts as the same at every index. Reducing a plate throws while
// the tensor has another plate whose weights vary over it: reduce that one first.
#pragma once

#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator {

// A copy of `t` for each index of the plate; `t` itself if it has the plate. A value from an
// earlier step of a beam search follows its beams to this one.
at::Tensor expand(const at::Tensor& t, const Plate& plate);

// These two ignore the plate's weights.
at::Tensor sum(const at::Tensor& t, const Plate& plate);
at::Tensor logsumexp(const at::Tensor& t, const Plate& plate);

// The sum of weight times value. An index of weight 0 counts for nothing, even if it is infinite.
at::Tensor mean(const at::Tensor& t, const Plate& plate);
// The `mean` of the squared distance from the `mean`; so without Bessel's correction.
at::Tensor variance(const at::Tensor& t, const Plate& plate);

namespace internal {

// `t` with the plate as its first dimension. It records no mixing: that is left to the caller.
at::Tensor revealed(const at::Tensor& t, const Plate& plate, std::string_view operation);

// The plate's weights as one scalar for each index; undefined if they are all the same.
at::Tensor weights_of(const Plate& plate);

// `t`, with 0 where it is not finite and `weights` is 0, so that their product is never NaN.
at::Tensor zero_where_weightless(const at::Tensor& t, const at::Tensor& weights);

// The `mean` over every plate but those in `kept` and those that their weights vary over.
at::Tensor mean_except(at::Tensor t, const PlateSet& kept);

}  // namespace internal
}  // namespace aleator
