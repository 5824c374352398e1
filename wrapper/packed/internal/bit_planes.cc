#include "aleator/wrapper/packed/internal/bit_planes.h"

#include <ATen/ops/arange.h>

#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal {
namespace {

// [...] -> [..., count], least significant first.
at::Tensor split_bits(const at::Tensor& bytes, int64_t count) {
  return bytes.unsqueeze(-1).bitwise_right_shift(at::arange(count, bytes.options())).bitwise_and(1);
}

at::Tensor join_bits(const at::Tensor& planes) {
  return planes.bitwise_left_shift(at::arange(planes.size(-1), planes.options()))
      .sum(-1, /*keepdim=*/false, at::kByte);
}

}  // namespace

BitPlanes::BitPlanes(const at::Tensor& bytes, int64_t bits, const c10::TensorImpl& view) {
  const bool empty = view.numel() == 0;
  const int64_t first = empty ? 0 : view.storage_offset() * bits;
  const int64_t end = empty ? 0 : first + extent_of(view.sizes(), view.strides()) * bits;
  bytes_ = bytes.slice(0, first / 8, (end + 7) / 8);
  planes_ = split_bits(bytes_, 8).contiguous();
  c10::DimVector sizes(view.sizes());
  c10::DimVector strides;
  for (const int64_t stride : view.strides()) strides.push_back(stride * bits);
  sizes.push_back(bits);
  strides.push_back(1);
  elements_ = planes_.as_strided(sizes, strides, first % 8);
}

at::Tensor BitPlanes::read() const { return join_bits(elements_); }

void BitPlanes::write(const at::Tensor& values) const {
  elements_.copy_(split_bits(values, elements_.size(-1)));
  bytes_.copy_(join_bits(planes_));
}

}  // namespace aleator::internal
