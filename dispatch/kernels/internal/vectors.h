// Vectors of GCC and Clang, of which a plain number is the case of one lane. A *mask* is what a
// comparison gives: lanes of 0 or -1, or a bool. See Note [Portable primitives].
#pragma once

#define ALEATOR_INLINE [[gnu::always_inline]] inline

namespace aleator::internal::primitives {

using I32 = __INT32_TYPE__;
using I64 = __INT64_TYPE__;
using U8 = __UINT8_TYPE__;
using U32 = __UINT32_TYPE__;
using U64 = __UINT64_TYPE__;

template <class T, int kLanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kLanes * sizeof(T))));
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};
template <class T, int kLanes>
using Vector = typename VectorOf<T, kLanes>::Type;

template <class V>
ALEATOR_INLINE auto lane(V v, int place) {
  if constexpr (requires { v[0]; }) {
    return v[place];
  } else {
    return v;
  }
}

template <class V>
using Element = decltype(lane(V{}, 0));
template <class V>
inline constexpr int kLanesOf = sizeof(V) / sizeof(Element<V>);  // NOLINT(bugprone-sizeof-*)
template <class V>
inline constexpr bool kIsWide = sizeof(Element<V>) == 8;
// As many lanes of T as V has.
template <class T, class V>
using Like = Vector<T, kLanesOf<V>>;

template <class V>
ALEATOR_INLINE V splat(Element<V> x) {
  // Unlike a sum, the difference keeps the sign of 0.
  return x - V{};
}

template <class V>
ALEATOR_INLINE V like(V /*example*/, double x) {
  return splat<V>(static_cast<Element<V>>(x));
}

template <class T, class V>
ALEATOR_INLINE Like<T, V> convert(V v) {
  if constexpr (kLanesOf<V> == 1) {
    return static_cast<T>(v);
  } else {
#if defined(__AVX2__) && !defined(__clang__)
    // GCC widens each half on its own.
    if constexpr (sizeof(V) == 16 && sizeof(Like<T, V>) == 32) {
      if constexpr (__is_same(Element<V>, float) && __is_same(T, double))
        return __builtin_ia32_cvtps2pd256(v);
      if constexpr (__is_same(Element<V>, I32) && __is_same(T, double))
        return __builtin_ia32_cvtdq2pd256(v);
      if constexpr (__is_same(Element<V>, I32) && __is_same(T, I64))
        return (Like<T, V>)__builtin_ia32_pmovsxdq256(v);
    }
#endif
    return __builtin_convertvector(v, Like<T, V>);
  }
}

template <class V>
ALEATOR_INLINE V load(const void* first) {
  V v;
  __builtin_memcpy(&v, first, sizeof(v));
  return v;
}

template <class V>
ALEATOR_INLINE void store(void* first, V v) {
  __builtin_memcpy(first, &v, sizeof(v));
}

// The lanes' lower half if `kWhich` is 0, and their upper half if it is 1.
template <int kWhich, class V>
ALEATOR_INLINE auto half(V v) {
  using Half = Vector<Element<V>, kLanesOf<V> / 2>;
  return load<Half>(reinterpret_cast<const char*>(&v) + kWhich * sizeof(Half));
}

template <class V>
ALEATOR_INLINE auto join(V a, V b) {
  using Whole = Vector<Element<V>, 2 * kLanesOf<V>>;
  if constexpr (kLanesOf<V> == 2) {
    return Whole{a[0], a[1], b[0], b[1]};
  } else {
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7);
#else
    return Whole{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]};
#endif
  }
}

// Two masks with lanes of 8 bytes, as one with lanes of 4.
template <class Mask>
ALEATOR_INLINE Vector<I32, 2 * kLanesOf<Mask>> join_masks(Mask a, Mask b) {
#ifdef __SSE2__
  if constexpr (kLanesOf<Mask> == 4) {
    const auto narrow = [](Mask mask) {
      using Ints = Like<I32, Mask>;
      return (Ints)__builtin_ia32_packssdw128((Ints)half<0>(mask), (Ints)half<1>(mask));
    };
    return join(narrow(a), narrow(b));
  }
#endif
  return join(convert<I32>(a), convert<I32>(b));
}

// Combines all lanes into one.
template <class V, class Combine>
ALEATOR_INLINE Element<V> fold(V v, Combine combine) {
  if constexpr (kLanesOf<V> == 1) {
    return v;
  } else {
    return fold(combine(half<0>(v), half<1>(v)), combine);
  }
}

template <class Mask>
ALEATOR_INLINE bool any(Mask mask) {
  return fold(mask, [](auto a, auto b) { return a | b; }) != 0;
}

// Consecutive bools, from a mask and to one.
template <class Mask>
ALEATOR_INLINE Mask load_mask(const bool* first) {
  if constexpr (kLanesOf<Mask> == 8) {
    using Half = decltype(half<0>(Mask{}));
    const Mask bytes = {1, 1 << 8, 1 << 16, 1 << 24, 1, 1 << 8, 1 << 16, 1 << 24};
    return (join(splat<Half>(load<I32>(first)), splat<Half>(load<I32>(first + 4))) & bytes) ==
           bytes;
  } else if constexpr (kLanesOf<Mask> == 4) {
    const Mask bytes = {1, 1 << 8, 1 << 16, 1 << 24};
    return (splat<Mask>(load<I32>(first)) & bytes) == bytes;
  } else {
    return Mask{first[0], first[1]} != 0;
  }
}

template <class Mask>
ALEATOR_INLINE void store_mask(bool* first, Mask mask) {
#ifdef __SSE2__
  if constexpr (kLanesOf<Mask> == 8) {
    const auto shorts = __builtin_ia32_packssdw128(half<0>(mask), half<1>(mask));
    const auto bytes = __builtin_ia32_packsswb128(shorts, shorts) & 1;
    store(first, __builtin_bit_cast(Vector<I64, 2>, bytes)[0]);
    return;
  }
#endif
  store(first, convert<U8>(mask) & 1);
}

// a * b + c, rounded once where the processor can. Compilers are told to fuse nothing on their own,
// or a value that is computed twice could come out in two ways.
template <class V>
ALEATOR_INLINE V multiply_add(V a, V b, V c) {
#if defined(__FMA__) && __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(a, b, c);
#elif defined(__FMA__)
  if constexpr (sizeof(V) == 32 && kIsWide<V>) return __builtin_ia32_vfmaddpd256(a, b, c);
  if constexpr (sizeof(V) == 32 && !kIsWide<V>) return __builtin_ia32_vfmaddps256(a, b, c);
  if constexpr (sizeof(V) == 16 && kIsWide<V>) return __builtin_ia32_vfmaddpd(a, b, c);
  if constexpr (sizeof(V) == 16 && !kIsWide<V>) return __builtin_ia32_vfmaddps(a, b, c);
  if constexpr (kLanesOf<V> == 1 && kIsWide<V>) return __builtin_fma(a, b, c);
  if constexpr (kLanesOf<V> == 1 && !kIsWide<V>) return __builtin_fmaf(a, b, c);
#endif
  return a * b + c;
}

// These two keep NaN, and the sign of an `x` of 0.
template <class V>
ALEATOR_INLINE V at_least(V x, V low) {
#ifdef __AVX__
  if constexpr (__is_same(V, Vector<float, 8>)) return __builtin_ia32_maxps256(low, x);
  if constexpr (__is_same(V, Vector<double, 4>)) return __builtin_ia32_maxpd256(low, x);
#endif
  return low > x ? low : x;
}
template <class V>
ALEATOR_INLINE V at_most(V x, V high) {
#ifdef __AVX__
  if constexpr (__is_same(V, Vector<float, 8>)) return __builtin_ia32_minps256(high, x);
  if constexpr (__is_same(V, Vector<double, 4>)) return __builtin_ia32_minpd256(high, x);
#endif
  return high < x ? high : x;
}

template <class V>
ALEATOR_INLINE V sqrt(V x) {
  if constexpr (kLanesOf<V> == 1) {
    return kIsWide<V> ? __builtin_sqrt(x) : __builtin_sqrtf(static_cast<float>(x));
  } else {
#if __has_builtin(__builtin_elementwise_sqrt)
    return __builtin_elementwise_sqrt(x);
#elif defined(__SSE2__)
    if constexpr (sizeof(V) == 16 && kIsWide<V>) return __builtin_ia32_sqrtpd(x);
    if constexpr (sizeof(V) == 16 && !kIsWide<V>) return __builtin_ia32_sqrtps(x);
#ifdef __AVX__
    if constexpr (sizeof(V) == 32 && kIsWide<V>) return __builtin_ia32_sqrtpd256(x);
    if constexpr (sizeof(V) == 32 && !kIsWide<V>) return __builtin_ia32_sqrtps256(x);
#endif
#endif
    for (int i = 0; i < kLanesOf<V>; ++i) x[i] = sqrt(x[i]);
    return x;
  }
}

}  // namespace aleator::internal::primitives
