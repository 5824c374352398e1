// Packed elements on a device, through torch's operators. The layout is that of `BitStream`.
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal {

// The bytes that hold a view's elements, spread out to one bit a byte.
class BitPlanes {
 public:
  // The sizes, strides and offset of `view` count elements of `bits` bits in `bytes`.
  BitPlanes(const at::Tensor& bytes, int64_t bits, const c10::TensorImpl& view);

  // Both are uint8, with the view's shape. The values must fit.
  at::Tensor read() const;
  void write(const at::Tensor& values) const;

 private:
  at::Tensor bytes_;
  // [bytes, 8]
  at::Tensor planes_;
  // A view of those: the view's shape, then [bits].
  at::Tensor elements_;
};

}  // namespace aleator::internal
