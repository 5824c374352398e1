#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/DimVector.h>
#include <c10/util/accumulate.h>

namespace aleator::internal {

// A tensor, as a part of a buffer that has no address yet. All in elements.
struct View {
  int64_t buffer = -1;
  int64_t offset = 0;
  c10::DimVector sizes;
  c10::DimVector strides;
  at::ScalarType dtype = at::kFloat;

  int64_t dim() const { return std::ssize(sizes); }
  int64_t numel() const { return c10::multiply_integers(sizes); }
  bool is_contiguous() const;
  // Whether it has these strides, in the dimensions where they matter.
  bool has_strides(at::IntArrayRef others) const;
  // Whether it covers its extent, each element once.
  bool is_dense() const;
  // As torch's. It must broadcast.
  View expanded(at::IntArrayRef shape) const;
  View unsqueezed(int64_t dim) const;
  View narrowed(int64_t dim, int64_t start, int64_t length) const;
  View transposed(int64_t first, int64_t second) const;
  // With a shape that differs only in dimensions of size 1; or any shape, if it is contiguous.
  View reshaped(at::IntArrayRef shape) const;
};

}  // namespace aleator::internal
