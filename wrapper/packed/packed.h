// Unsigned tensors of 1 to 7 bits an element, on the CPU.
//
//   at::Tensor p = pack(t, 4);        // reports t's shape, as uint8, in half the bytes
//   p.slice(0, 1, 4).fill_(9);        // views share the bytes
//   at::Tensor y = p * weights;       // other operators see the values, and give plain tensors
//
// They save memory, not time. Neighbouring elements share a byte, so two threads must not write to
// one tensor at once, even through different views. docs/packed.md has the details.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <filesystem>
#include <optional>

namespace aleator {

// `t` may have any real dtype, and plates and tags, which stay on the outside. Throws unless each
// value is a whole number below 2^bits.
at::Tensor pack(const at::Tensor& t, int64_t bits);
// A uint8 copy.
at::Tensor unpack(const at::Tensor& t);

// Nullopt if `t` is not packed. This looks through other wrappers.
std::optional<int64_t> packed_bits(const at::Tensor& t);
// The uint8 vector that `t` shares with its views. Element i of a contiguous tensor starts at bit
// i * bits, where both bytes and values count from their least significant bit.
at::Tensor packed_bytes(const at::Tensor& t);
// Shares `bytes`, a contiguous uint8 vector of exactly ceil(elements * bits / 8).
at::Tensor from_packed_bytes(const at::Tensor& bytes, at::IntArrayRef shape, int64_t bits);

// torch's `zeros_like` and its kind also keep a tensor packed.
at::Tensor packed_zeros(at::IntArrayRef shape, int64_t bits);
at::Tensor packed_ones(at::IntArrayRef shape, int64_t bits);
at::Tensor packed_full(at::IntArrayRef shape, int64_t value, int64_t bits);
// Uniform over all that fits.
at::Tensor packed_random(at::IntArrayRef shape, int64_t bits,
                         const std::optional<at::Generator>& generator = {});

inline constexpr int64_t kMaxPackedFileBytes = int64_t{1} << 34;

// A view is saved as its own elements. The file is replaced whole or not at all.
void save_packed(const at::Tensor& t, const std::filesystem::path& path);
at::Tensor load_packed(const std::filesystem::path& path, int64_t max_bytes = kMaxPackedFileBytes);

}  // namespace aleator
