// Note [Noise from a counter]
// A draw takes one key of 64 bits from torch's generator. The noise of its element i is then a pure
// function of the key and i: Threefry-2x32 with 13 rounds, from which on its authors know of no
// statistical flaw (Salmon et al., 2011). So noise can be made in vectors, on any thread and inside
// a fused kernel, and is the same in all of them. See also Note [Portable primitives].
#pragma once

#include "aleator/dispatch/kernels/internal/functions.h"

namespace aleator::internal::primitives {

// 64 bits in each lane. `U` has lanes of U32.
template <class U>
struct Block {
  U first;
  U second;
};

template <int kWhich, class U>
ALEATOR_INLINE auto half_block(Block<U> block) {
  return Block<decltype(half<kWhich>(block.first))>{half<kWhich>(block.first),
                                                    half<kWhich>(block.second)};
}

template <int kRotation, class U>
ALEATOR_INLINE Block<U> mixed(Block<U> x) {
  const U sum = x.first + x.second;
  return {sum, (x.second << kRotation | x.second >> (32 - kRotation)) ^ sum};
}

template <class U>
ALEATOR_INLINE Block<U> keyed(Block<U> x, U32 first, U32 second) {
  return {x.first + first, x.second + second};
}

// `attempt` numbers the blocks of one element.
template <class U>
ALEATOR_INLINE Block<U> threefry(U64 key, U element, U32 attempt) {
  const auto k0 = static_cast<U32>(key);
  const auto k1 = static_cast<U32>(key >> 32);
  const U32 k2 = k0 ^ k1 ^ 0x1BD11BDA;
  Block<U> x = keyed<U>({element, U{}}, k0, attempt + k1);
  x = keyed(mixed<6>(mixed<26>(mixed<15>(mixed<13>(x)))), k1, k2 + 1);
  x = keyed(mixed<24>(mixed<16>(mixed<29>(mixed<17>(x)))), k2, k0 + 2);
  x = keyed(mixed<6>(mixed<26>(mixed<15>(mixed<13>(x)))), k0, k1 + 3);
  return mixed<17>(x);
}

// By way of signed integers, which every processor converts in vectors. `bits` is under 2^31.
template <class T, class U>
ALEATOR_INLINE Like<T, U> scaled(U bits, double unit) {
  return convert<T>(convert<I32>(bits)) * static_cast<T>(unit);
}

// On [0, 1), with all the bits that T holds.
template <class T, class U>
ALEATOR_INLINE Like<T, U> uniform(Block<U> bits) {
  if constexpr (kIsWide<T>) {
    return multiply_add(scaled<T>(bits.first >> 1, 1), splat<Like<T, U>>(0x1p-31),
                        scaled<T>(bits.second >> 10, 0x1p-53));
  } else {
    return scaled<T>(bits.first >> 8, 0x1p-24);
  }
}

// By Box and Muller's transform. A float takes its radius from 40 bits and its angle from the other
// 24, so its tails reach 7.5 deviations. Only a double needs `more`.
template <class T, class U>
ALEATOR_INLINE Like<T, U> normal(Block<U> bits, [[maybe_unused]] Block<U> more) {
  Like<T, U> level;
  Like<T, U> turn;
  if constexpr (kIsWide<T>) {
    level = uniform<T>(bits) + 0x1p-54;
    turn = uniform<T>(more) - 0.5 + 0x1p-54;
  } else {
    const U low = (bits.first & 1) << 9 | (bits.second & 255) << 1 | 1;
    level = scaled<T>(bits.first >> 1, 0x1p-31) + scaled<T>(low, 0x1p-41);
    turn = scaled<T>(bits.second >> 8, 0x1p-24) - 0.5F + 0x1p-25F;
  }
  const Factored<Like<T, U>> parts = factored(level);
  return sqrt(abs(2 * log_near_one(parts.mantissa - 1, parts.exponent))) *
         sin_near_zero(turn * static_cast<T>(3.141592653589793));
}

}  // namespace aleator::internal::primitives
