// Reducing plates, beneath the public functions of reduce.h.
#pragma once

#include "aleator/wrapper/tracked/internal/tensor/plate_set.h"

namespace aleator::internal {

// Half precision as float32; anything else as it is.
inline at::Tensor at_least_float(const at::Tensor& t) {
  return t.is_floating_point() && t.element_size() < 4 ? t.to(at::kFloat) : t;
}

// The plates of `t`, and `plate`.
PlateSet plates_with(const at::Tensor& t, const Plate& plate, std::string_view operation);
// The same, but it throws unless `plate` is free to go: no other's weights may vary over it.
PlateSet plates_to_reduce(const at::Tensor& t, const Plate& plate, std::string_view operation);

// Applies `reduction` to the plate's physical dimension, and records the mixing.
using DimReduction = at::Tensor (*)(const at::Tensor& physical, int64_t dim);
at::Tensor reduce(const at::Tensor& t, const Plate& plate, std::string_view operation,
                  DimReduction reduction);
inline at::Tensor sum_along(const at::Tensor& physical, int64_t dim) { return physical.sum(dim); }
at::Tensor weighted_mean(const at::Tensor& t, const Plate& plate, std::string_view operation);
// The mean over every plate but those in `kept` and those that their weights vary over.
at::Tensor mean_except(at::Tensor t, const PlateSet& kept);

// `t` with the plate as its first logical dimension. Recording the mixing is left to the caller.
// Plates (a, b) over logical [3], revealing a:  [A, B, 3] -> [B, A, 3], over logical [A, 3].
at::Tensor revealed(const at::Tensor& t, const Plate& plate, std::string_view operation);

// The plate's weights as one scalar for each index; undefined if they are all the same.
at::Tensor weights_of(const Plate& plate);

// `t`, with 0 where it is not finite and `weights` is 0, so that their product is never NaN.
at::Tensor zero_where_weightless(const at::Tensor& t, const at::Tensor& weights);

}  // namespace aleator::internal
