// Eight elements are a *group*: 8 bytes unpacked, and `bits` whole bytes packed. In a 64-bit word,
// three shifts close the gaps between bytes, then between pairs, then between halves.
#include "aleator/wrapper/packed/internal/bit_stream.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <type_traits>

#include "aleator/dispatch/kernels/internal/threads.h"

namespace aleator::internal {
namespace {

constexpr int64_t kLanes = 4;
using Words [[gnu::vector_size(8 * kLanes)]] = uint64_t;

// The type of `kLanes` packed groups, for the widths that have one.
template <int kBits>
struct Narrow {
  using Lane =
      std::conditional_t<kBits == 1, uint8_t, std::conditional_t<kBits == 2, uint16_t, uint32_t>>;
  using Type [[gnu::vector_size(sizeof(Lane) * kLanes)]] = Lane;
  static constexpr bool kExists = sizeof(Lane) == kBits;
};

// For each stage, a word with the lower of each two fields set.
template <int kBits, int kStage>
constexpr uint64_t kLower =
    ((uint64_t{1} << (kBits << kStage)) - 1) * (kStage == 0   ? 0x0001000100010001
                                                : kStage == 1 ? 0x0000000100000001
                                                              : 1);

template <int kBits, int kStage, class Word>
[[gnu::always_inline]] inline void close_gaps(Word& x) {
  constexpr uint64_t kMask = kLower<kBits, kStage>;
  x = (x & kMask) | (x >> ((8 - kBits) << kStage) & kMask << (kBits << kStage));
  if constexpr (kStage < 2) close_gaps<kBits, kStage + 1>(x);
}

template <int kBits, int kStage, class Word>
[[gnu::always_inline]] inline void open_gaps(Word& x) {
  constexpr uint64_t kMask = kLower<kBits, kStage>;
  x = (x & kMask) | (x << ((8 - kBits) << kStage) & kMask << (8 << kStage));
  if constexpr (kStage > 0) open_gaps<kBits, kStage - 1>(x);
}

template <int kBits>
[[gnu::always_inline]] inline bool pack_as(const uint8_t* values, int64_t groups, uint8_t* bytes) {
  Words seen{};
  int64_t group = 0;
  // The other widths store whole words, which spill into the groups that follow.
  for (const int64_t last = groups - kLanes - (Narrow<kBits>::kExists ? 0 : 2); group <= last;
       group += kLanes) {
    Words x;
    std::memcpy(&x, values + 8 * group, sizeof x);
    seen |= x;
    close_gaps<kBits, 0>(x);
    if constexpr (Narrow<kBits>::kExists) {
      const auto narrow = __builtin_convertvector(x, typename Narrow<kBits>::Type);
      std::memcpy(bytes + kBits * group, &narrow, sizeof narrow);
    } else {
#pragma GCC unroll 4
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const uint64_t word = x[lane];
        std::memcpy(bytes + kBits * (group + lane), &word, sizeof word);
      }
    }
  }
  uint64_t all = seen[0] | seen[1] | seen[2] | seen[3];
  for (; group < groups; ++group) {
    uint64_t x = 0;
    std::memcpy(&x, values + 8 * group, sizeof x);
    all |= x;
    close_gaps<kBits, 0>(x);
    std::memcpy(bytes + kBits * group, &x, kBits);
  }
  return (all & ~(((1 << kBits) - 1) * uint64_t{0x0101010101010101})) == 0;
}

template <int kBits>
[[gnu::always_inline]] inline void unpack_as(const uint8_t* bytes, int64_t groups,
                                             uint8_t* values) {
  const auto word_at = [bytes](int64_t group) {
    uint64_t word = 0;
    std::memcpy(&word, bytes + kBits * group, sizeof word);
    return word;
  };
  int64_t group = 0;
  // Whole words reach into the groups that follow, whose bits the masks drop.
  for (const int64_t last = groups - kLanes - 7 / kBits; group <= last; group += kLanes) {
    Words x = {word_at(group), word_at(group + 1), word_at(group + 2), word_at(group + 3)};
    open_gaps<kBits, 2>(x);
    std::memcpy(values + 8 * group, &x, sizeof x);
  }
  for (; group < groups; ++group) {
    uint64_t x = 0;
    std::memcpy(&x, bytes + kBits * group, kBits);
    open_gaps<kBits, 2>(x);
    std::memcpy(values + 8 * group, &x, sizeof x);
  }
}

template <int kBits = 1>
[[gnu::always_inline]] inline bool convert_as(int64_t bits, bool packs, const uint8_t* from,
                                              int64_t groups, uint8_t* to) {
  if constexpr (kBits < 7) {
    if (bits != kBits) return convert_as<kBits + 1>(bits, packs, from, groups, to);
  }
  if (packs) return pack_as<kBits>(from, groups, to);
  unpack_as<kBits>(from, groups, to);
  return true;
}

// Choosing a clone as the program loads needs glibc, and comes before ThreadSanitizer is ready.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx2", "default")]]
#endif
bool convert(int64_t bits, bool packs, const uint8_t* from, int64_t groups, uint8_t* to) {
  return convert_as(bits, packs, from, groups, to);
}

bool convert_in_parallel(int64_t bits, bool packs, const uint8_t* from, int64_t groups,
                         uint8_t* to) {
  constexpr int64_t kChunk = int64_t{1} << 15;
  if (groups <= kChunk) return convert(bits, packs, from, groups, to);
  std::atomic<bool> fitted = true;
  for_each_chunk((groups + kChunk - 1) / kChunk, [&](int64_t chunk) {
    const int64_t start = chunk * kChunk;
    if (!convert(bits, packs, from + start * (packs ? 8 : bits), std::min(kChunk, groups - start),
                 to + start * (packs ? bits : 8))) {
      fitted = false;
    }
  });
  return fitted;
}

}  // namespace

void BitStream::read(int64_t first, int64_t count, uint8_t* values) const {
  int64_t i = 0;
  for (; i < count && (first + i) % 8 != 0; ++i) values[i] = get(first + i);
  const int64_t groups = (count - i) / 8;
  if (groups > 0)
    convert_in_parallel(bits_, false, bytes_ + (first + i) / 8 * bits_, groups, values + i);
  for (i += 8 * groups; i < count; ++i) values[i] = get(first + i);
}

bool BitStream::write(int64_t first, int64_t count, const uint8_t* values) const {
  bool fitted = true;
  const auto write_one = [&](int64_t i) {
    fitted &= values[i] <= mask();
    set(first + i, values[i]);
  };
  int64_t i = 0;
  for (; i < count && (first + i) % 8 != 0; ++i) write_one(i);
  const int64_t groups = (count - i) / 8;
  if (groups > 0)
    fitted &=
        convert_in_parallel(bits_, true, values + i, groups, bytes_ + (first + i) / 8 * bits_);
  for (i += 8 * groups; i < count; ++i) write_one(i);
  return fitted;
}

}  // namespace aleator::internal
