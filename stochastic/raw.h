// Plain loops over a tensor's memory, for Note [Short cuts].
#pragma once

#include <c10/util/SmallVector.h>

#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal {

// False under forward-mode differentiation and torch's transforms, which must see every operator.
bool can_take_short_cuts();
// Whether it is float32 or float64, in plain memory on the CPU.
bool is_raw(const at::Tensor& t);

at::Tensor raw_empty(at::IntArrayRef sizes, at::ScalarType dtype);

// Calls `use` with a float* or a double*.
template <class Use>
void with_numbers(const at::Tensor& t, Use use) {
  void* first = const_cast<void*>(t.const_data_ptr());
  t.scalar_type() == at::kFloat ? use(static_cast<float*>(first))
                                : use(static_cast<double*>(first));
}

// As `t.clone()`.
at::Tensor snapshot(const at::Tensor& t);

int64_t count_of(const PlateSet& plates);
// For each index of `all`, last plate fastest, the index that it has among `some` of them.
using Rows = c10::SmallVector<int64_t, 16>;
Rows rows_within(const PlateSet& all, const PlateSet& some);

}  // namespace aleator::internal
