#include "aleator/wrapper/packed/packed.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randint.h>
#include <c10/util/strides.h>
#include <torch/library.h>

#include "aleator/wrapper/packed/internal/packed_impl.h"

namespace aleator {
namespace {

using internal::Packed;

const Packed* packed_within(const at::Tensor& t) {
  const Wrapper* wrapper = Wrapper::of(t);
  if (wrapper == nullptr) return nullptr;
  return Packed::of(t) != nullptr ? Packed::of(t) : packed_within(wrapper->inner());
}

const Packed& expect_packed(const at::Tensor& t, const char* operation) {
  const Packed* packed = packed_within(t);
  TORCH_CHECK(packed != nullptr, operation, ": t is not packed; make it with pack(t, bits)");
  return *packed;
}

at::Tensor pack_kernel(const at::Tensor& t, int64_t bits) {
  return Packed::copy_of(t, bits, "pack");
}
at::Tensor unpack_kernel(const at::Tensor& t) { return expect_packed(t, "unpack").read(); }

// They are elementwise operators, so that every other wrapper and every mode can serve them.
c10::OperatorHandle packing_operator(const char* name) {
  [[maybe_unused]] static const auto* const registration = [] {
    auto* library =
        new torch::Library(torch::Library::FRAGMENT, "aleator", std::nullopt, __FILE__, __LINE__);
    library->def("pack(Tensor self, int bits) -> Tensor", &pack_kernel, {at::Tag::pointwise});
    library->def("unpack(Tensor self) -> Tensor", &unpack_kernel, {at::Tag::pointwise});
    return library;
  }();
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
}

at::Tensor with_clear_padding(const at::Tensor& bytes, at::IntArrayRef shape, int64_t bits) {
  at::Tensor packed = from_packed_bytes(bytes, shape, bits);
  const int64_t used = packed.numel() * bits % 8;
  if (used != 0) packed_bytes(packed).slice(0, -1).bitwise_and_((1 << used) - 1);
  return packed;
}

}  // namespace

at::Tensor pack(const at::Tensor& t, int64_t bits) {
  TORCH_CHECK(t.defined(), "pack: t is undefined");
  static const auto op = packing_operator("aleator::pack").typed<decltype(pack_kernel)>();
  return op.call(t, bits);
}

at::Tensor unpack(const at::Tensor& t) {
  expect_packed(t, "unpack");
  static const auto op = packing_operator("aleator::unpack").typed<decltype(unpack_kernel)>();
  return op.call(t);
}

std::optional<int64_t> packed_bits(const at::Tensor& t) {
  const Packed* packed = packed_within(t);
  return packed != nullptr ? std::optional(packed->bits()) : std::nullopt;
}

at::Tensor packed_bytes(const at::Tensor& t) {
  const Packed& packed = expect_packed(t, "packed_bytes");
  TORCH_CHECK(Packed::of(t) != nullptr,
              "packed_bytes: the bytes would lose the plates and tags of t; unwrap it first");
  return packed.inner().alias();
}

at::Tensor from_packed_bytes(const at::Tensor& bytes, at::IntArrayRef shape, int64_t bits) {
  const int64_t count = internal::byte_count(shape, bits, "from_packed_bytes");
  TORCH_CHECK(bytes.defined() && internal::is_in_memory(bytes) &&
                  bytes.scalar_type() == at::kByte && bytes.dim() == 1 && bytes.is_contiguous(),
              "from_packed_bytes: bytes must be a plain, contiguous uint8 vector");
  TORCH_CHECK(bytes.numel() == count, "from_packed_bytes: the shape ", shape, " at ", bits,
              " bits takes ", count, " bytes, but bytes has ", bytes.numel(),
              "; correct the shape, or slice bytes");
  return Packed::over(bytes.alias(), bits, shape, c10::contiguous_strides(shape));
}

at::Tensor packed_zeros(at::IntArrayRef shape, int64_t bits) { return packed_full(shape, 0, bits); }

at::Tensor packed_ones(at::IntArrayRef shape, int64_t bits) { return packed_full(shape, 1, bits); }

at::Tensor packed_full(at::IntArrayRef shape, int64_t value, int64_t bits) {
  const int64_t count = internal::byte_count(shape, bits, "packed_full");
  const at::Tensor eight = Packed::copy_of(
      at::full(8, value, at::device(at::kCPU).dtype(at::kLong)), bits, "packed_full");
  return with_clear_padding(
      packed_bytes(eight).repeat((count + bits - 1) / bits).slice(0, 0, count), shape, bits);
}

at::Tensor packed_random(at::IntArrayRef shape, int64_t bits,
                         const std::optional<at::Generator>& generator) {
  const int64_t count = internal::byte_count(shape, bits, "packed_random");
  return with_clear_padding(
      at::randint(256, count, generator, at::device(at::kCPU).dtype(at::kByte)), shape, bits);
}

}  // namespace aleator
