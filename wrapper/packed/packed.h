// Packed tensors, which hold unsigned values of 1 to 7 bits an element.
//
// They save memory, not time. Neighbouring elements share a byte, so two threads must not write to
// one tensor at once, even through different views. docs/packed.md has the details.
//
// A function that takes `bits` throws unless that is from 1 to 7, and one that takes a `shape`
// throws for a negative size. The factories make tensors on the CPU, and never hold the unpacked
// values.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <filesystem>
#include <optional>

namespace aleator {

// Returns a copy of `t` with `bits` bits an element, which reports the shape of `t`, as uint8. `t`
// may have any real dtype and be on any device. Its plates and tags stay on the outside.
//
//   at::Tensor p = pack(t, 4);   // half the bytes of uint8
//   p.slice(0, 1, 4).fill_(9);   // views share the bytes
//   at::Tensor y = p * weights;  // arithmetic sees the values, and gives a plain tensor
//
// Throws unless `t` is dense, and each value is a whole number from 0 to `2^bits - 1`.
at::Tensor pack(const at::Tensor& t, int64_t bits);

// Returns a uint8 copy of `t`, with its plates and tags. Throws unless `t` is packed.
at::Tensor unpack(const at::Tensor& t);

// Returns the bits of each element, or nothing if `t` is not packed. It looks through other
// wrappers.
std::optional<int64_t> packed_bits(const at::Tensor& t);

// Returns the uint8 vector that `t` shares with its views. Element `i` of a contiguous tensor
// starts at bit `i * bits`, where both bytes and values count from their least significant bit.
// Throws if `t` is not packed, or is tracked: `unwrap` it first.
at::Tensor packed_bytes(const at::Tensor& t);

// Returns a packed tensor of this `shape` that shares `bytes`. Throws unless `bytes` is a plain,
// contiguous uint8 vector of exactly `ceil(elements * bits / 8)` bytes.
at::Tensor from_packed_bytes(const at::Tensor& bytes, at::IntArrayRef shape, int64_t bits);

// Returns a packed tensor of zeros. torch's `zeros_like` and its kind also keep a tensor packed.
at::Tensor packed_zeros(at::IntArrayRef shape, int64_t bits);
// Returns a packed tensor of ones.
at::Tensor packed_ones(at::IntArrayRef shape, int64_t bits);
// Returns a packed tensor full of `value`. Throws if `value` does not fit in `bits` bits.
at::Tensor packed_full(at::IntArrayRef shape, int64_t value, int64_t bits);
// Returns a packed tensor whose elements are uniform over all that fits, from `generator` or else
// from torch's default one.
at::Tensor packed_random(at::IntArrayRef shape, int64_t bits,
                         const std::optional<at::Generator>& generator = {});

// The default limit of `load_packed`: 16 GiB.
inline constexpr int64_t kMaxPackedFileBytes = int64_t{1} << 34;

// Writes `t` to the file `path`, which is replaced whole or not at all. A view is saved as its own
// elements. Throws if `t` is not packed or is tracked, or if the file cannot be written.
void save_packed(const at::Tensor& t, const std::filesystem::path& path);
// Reads a file that `save_packed` wrote. Throws if the file is unreadable, corrupt, of another
// format or a newer version, or larger than `max_bytes`.
at::Tensor load_packed(const std::filesystem::path& path, int64_t max_bytes = kMaxPackedFileBytes);

}  // namespace aleator
