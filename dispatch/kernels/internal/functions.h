// Elementary functions of floats and doubles, without branches. Each is within 3 ulps, and gives
// the C library's NaN, infinities and signs of 0. See Note [Portable primitives].
#pragma once

#include "aleator/dispatch/kernels/internal/vectors.h"

namespace aleator::internal::primitives {

// One of two constants, by the width of V's lanes.
template <class V>
ALEATOR_INLINE V by_width(double for_float, double for_double) {
  return splat<V>(static_cast<Element<V>>(kIsWide<V> ? for_double : for_float));
}

template <class V>
ALEATOR_INLINE auto bits_of(V x) {
  if constexpr (kIsWide<V>) {
    return __builtin_bit_cast(Like<U64, V>, x);
  } else {
    return __builtin_bit_cast(Like<U32, V>, x);
  }
}

template <class V>
ALEATOR_INLINE V from_bits(decltype(bits_of(V{})) bits) {
  return __builtin_bit_cast(V, bits);
}

template <class V>
inline constexpr int kMantissaBits = kIsWide<V> ? 52 : 23;
inline constexpr double kInfinity = __builtin_inf();

// Adding this rounds a small number to a whole one, which then stands in the sum's low bits.
template <class V>
ALEATOR_INLINE V rounder() {
  return by_width<V>(0x1.8p23, 0x1.8p52);
}

template <class V>
ALEATOR_INLINE V abs(V x) {
  if constexpr (static_cast<Element<V>>(0.5) == 0) {
    return x < 0 ? -x : x;
  } else {
    return from_bits<V>(bits_of(x) & ~bits_of(like(x, -0.0)));
  }
}

// `size` is not negative.
template <class V>
ALEATOR_INLINE V with_sign_of(V size, V x) {
  return from_bits<V>(bits_of(size) | (bits_of(x) & bits_of(like(x, -0.0))));
}

template <class V>
ALEATOR_INLINE auto is_nan(V x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// These two give NaN if either operand is, and `a` if the two are equal.
template <class V>
ALEATOR_INLINE V larger(V a, V b) {
  return is_nan(b) ? b : at_least(a, b);
}
template <class V>
ALEATOR_INLINE V smaller(V a, V b) {
  return is_nan(b) ? b : at_most(a, b);
}

// Halves go to the even number.
template <class V>
ALEATOR_INLINE V round(V x) {
  const V whole = by_width<V>(0x1p23, 0x1p52);
  return abs(x) < whole ? with_sign_of(abs(x) + whole - whole, x) : x;
}

template <class V>
ALEATOR_INLINE V floor(V x) {
  const V nearest = round(x);
  return nearest > x ? nearest - 1 : nearest;
}

// The sum of c[i] * x^i, by Estrin's scheme, whose products do not wait for each other.
template <class V>
ALEATOR_INLINE V polynomial(V x, double c0, double c1) {
  return multiply_add(x, like(x, c1), like(x, c0));
}
template <class V>
ALEATOR_INLINE V polynomial(V x, double c0) {
  return like(x, c0);
}
template <class V, class... Rest>
ALEATOR_INLINE V polynomial(V x, double c0, double c1, double c2, Rest... rest) {
  return multiply_add(x * x, polynomial(x, c2, rest...), polynomial(x, c0, c1));
}

// e^x is 2^n * (1 + excess). `power` has n in the bits of the exponent, without its bias.
template <class V>
struct Exponential {
  V excess;
  V n;
  decltype(bits_of(V{})) power;
};

template <class V>
ALEATOR_INLINE Exponential<V> exponential(V x) {
  const V shifted = multiply_add(x, like(x, 1.4426950408889634), rounder<V>());
  const V n = shifted - rounder<V>();
  // log(2) in two parts, of which the first is short enough for an exact product.
  V r = multiply_add(n, -by_width<V>(0x1.62e4p-1, 0x1.62e42fefa4p-1), x);
  r = multiply_add(n, -by_width<V>(0x1.7f7d1cp-20, -0x1.8432a1b0e2634p-43), r);
  V series;
  if constexpr (kIsWide<V>) {
    series = polynomial(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                        1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  } else {
    series = polynomial(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040);
  }
  return {multiply_add(r * r, series, r), n, bits_of(shifted) << kMantissaBits<V>};
}

template <class V>
ALEATOR_INLINE V exp(V x) {
  const Exponential<V> e =
      exponential(at_most(at_least(x, by_width<V>(-105, -746)), by_width<V>(89, 710)));
  // 2^n in two factors, since it may itself be out of range.
  const auto part = bits_of(multiply_add(e.n, like(x, 0.5), rounder<V>())) << kMantissaBits<V>;
  const V first = from_bits<V>(part + bits_of(like(x, 1)));
  return multiply_add(e.excess, first, first) * from_bits<V>(e.power - part + bits_of(like(x, 1)));
}

template <class V>
ALEATOR_INLINE V expm1(V x) {
  const Exponential<V> e = exponential(at_most(at_least(x, like(x, -40)), by_width<V>(89, 710)));
  const V half_power = from_bits<V>(e.power + bits_of(like(x, 0.5)));
  const V result = 2 * multiply_add(e.excess, half_power, half_power - like(x, 0.5));
  return abs(x) < like(x, 0x1p-60) ? x : result;
}

template <class V>
ALEATOR_INLINE V tanh(V x) {
  const Exponential<V> e = exponential(2 * at_most(abs(x), like(x, 20)));
  const V power = from_bits<V>(e.power + bits_of(like(x, 1)));
  const V less_one = multiply_add(e.excess, power, power - 1);
  return with_sign_of(less_one / (less_one + 2), x);
}

// A positive normal number, as mantissa * 2^exponent with a mantissa between sqrt(1/2) and sqrt(2).
template <class V>
struct Factored {
  V mantissa;
  V exponent;
};

template <class V>
ALEATOR_INLINE Factored<V> factored(V x) {
  const auto least = bits_of(like(x, 0.7071067811865476));
  const auto biased = (bits_of(x) + (bits_of(like(x, 1)) - least)) >> kMantissaBits<V>;
  const V whole = by_width<V>(0x1p23, 0x1p52);
  return {from_bits<V>(bits_of(x) + bits_of(like(x, 1)) - (biased << kMantissaBits<V>)),
          from_bits<V>(biased | bits_of(whole)) - (whole + by_width<V>(127, 1023))};
}

// log(1 + f) + exponent * log(2), by the series of 2 * atanh(f / (2 + f)).
template <class V>
ALEATOR_INLINE V log_near_one(V f, V exponent) {
  const V s = f / (2 + f);
  const V z = s * s;
  V series;
  if constexpr (kIsWide<V>) {
    series = polynomial(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17,
                        2. / 19, 2. / 21);
  } else {
    series = polynomial(z, 2. / 3, 2. / 5, 2. / 7, 2. / 9);
  }
  const V small = exponent * by_width<V>(0x1.7f7d1cp-20, -0x1.8432a1b0e2634p-43);
  return multiply_add(exponent, by_width<V>(0x1.62e4p-1, 0x1.62e42fefa4p-1),
                      f + multiply_add(s, multiply_add(z, series, -f), small));
}

// The logarithm of `x`, given `usual`, which is that wherever `x` is positive and finite.
template <class V>
ALEATOR_INLINE V log_at_the_ends(V x, V usual) {
  const V end = x == 0 ? like(x, -kInfinity) : x < 0 ? like(x, __builtin_nan("")) : x;
  return (x > 0) & (x < like(x, kInfinity)) ? usual : end;
}

template <class V>
ALEATOR_INLINE V log(V x) {
  const auto is_subnormal = x < by_width<V>(0x1p-126, 0x1p-1022);
  const Factored<V> parts = factored(is_subnormal ? x * like(x, 0x1p60) : x);
  return log_at_the_ends(
      x, log_near_one(parts.mantissa - 1, parts.exponent - (is_subnormal ? like(x, 60) : V{})));
}

template <class V>
ALEATOR_INLINE V log1p(V x) {
  const V sum = 1 + x;
  const Factored<V> parts = factored(sum);
  // The mantissa less 1, with the low bits of `x` that the sum has lost.
  const V scale = from_bits<V>(bits_of(parts.mantissa) - bits_of(sum) + bits_of(like(x, 1)));
  const V f = x < like(x, 0x1p20) ? multiply_add(x, scale, scale - 1) : parts.mantissa - 1;
  return x == 0 ? x : log_at_the_ends(sum, log_near_one(f, parts.exponent));
}

// For at most a quarter turn either way.
template <class V>
ALEATOR_INLINE V sin_near_zero(V x) {
  const V z = x * x;
  if constexpr (kIsWide<V>) {
    return multiply_add(x * z,
                        polynomial(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                                   1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000,
                                   -1. / 121645100408832000., 1. / 51090942171709440000.),
                        x);
  } else {
    return multiply_add(
        x * z,
        polynomial(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800),
        x);
  }
}

// sin(x) if `kQuarters` is 0, and cos(x) if it is 1.
template <int kQuarters, class V>
ALEATOR_INLINE V sine(V x) {
  const V shifted =
      multiply_add(x, like(x, 0.3183098861837907), like(x, 0.5 * kQuarters)) + rounder<V>();
  const V quarters = 2 * (shifted - rounder<V>()) - kQuarters;
  // pi / 2 in four parts, of which three are short enough for exact products.
  V r = multiply_add(quarters, -by_width<V>(0x1.922p0, 0x1.921fb544p0), x);
  r = multiply_add(quarters, -by_width<V>(-0x1.2aeep-18, 0x1.0b4611a6p-34), r);
  r = multiply_add(quarters, -by_width<V>(-0x1.e974p-35, 0x1.3198a2ep-69), r);
  r = multiply_add(quarters, -by_width<V>(0x1.1a6264p-54, 0x1.b839a252049c1p-104), r);
  V result =
      from_bits<V>(bits_of(sin_near_zero(r)) ^ (bits_of(shifted) << (8 * sizeof(Element<V>) - 1)));
  if constexpr (kQuarters == 0) result = x == 0 ? x : result;
  // Past this the products are not exact. It is rare, so it may branch.
  if (__builtin_expect(any(abs(x) > by_width<V>(256, 0x1p20)), 0)) {
    Element<V> lanes[kLanesOf<V>];
    store(lanes, x);
    for (Element<V>& one : lanes) one = kQuarters == 0 ? __builtin_sin(one) : __builtin_cos(one);
    result = abs(x) > by_width<V>(256, 0x1p20) ? load<V>(lanes) : result;
  }
  return result;
}

}  // namespace aleator::internal::primitives
