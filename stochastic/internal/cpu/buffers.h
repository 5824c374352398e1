// What the kernels of this folder share. See Note [Fast paths].
#pragma once

#include <c10/util/SmallVector.h>

#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal::cpu {

// Whether it is float32 or float64, and `is_plain_memory`.
bool can_read(const at::Tensor& t);

at::Tensor empty(at::IntArrayRef sizes, at::ScalarType dtype);
at::Tensor tensor_of(const std::vector<double>& numbers, at::IntArrayRef sizes,
                     at::ScalarType dtype);

// Calls `use` with a float* or a double*.
template <class Use>
void with_numbers(const at::Tensor& t, Use use) {
  void* first = const_cast<void*>(t.const_data_ptr());
  t.scalar_type() == at::kFloat ? use(static_cast<float*>(first))
                                : use(static_cast<double*>(first));
}

// `t.contiguous()`, without a call.
at::Tensor readable(const at::Tensor& t);

// `t.clone()`, which it calls if it declines.
at::Tensor clone(const at::Tensor& t);

// For each index of `all`, last plate fastest, the index that it has among `some` of those plates.
// Plates a (2) and b (3):  within a, [0, 0, 0, 1, 1, 1];  within b, [0, 1, 2, 0, 1, 2].
using Rows = c10::SmallVector<int64_t, 16>;
Rows rows_within(const PlateSet& all, const PlateSet& some);

}  // namespace aleator::internal::cpu
