// The kernel of `always_in`. See Note [Fast paths]. All in a header, for the distributions to use.
#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cmath>

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/internal/see_through.h"
#include "aleator/stochastic/distributions/internal/range.h"

namespace aleator::internal::cpu {

// In blocks and without branches, so that the compiler vectorises it.
template <class Real>
bool scan(const Real* data, int64_t count, const Range& range) {
  const auto end = [](double bound, bool included, double inwards) {
    return included ? static_cast<Real>(bound)
                    : std::nextafter(static_cast<Real>(bound), static_cast<Real>(inwards));
  };
  const Real low = end(range.low, range.has_low, kInf);
  const Real high = end(range.high, range.has_high, -kInf);
  // Adding it rounds away a fraction, and nothing so large has one. Whole ranges are not negative.
  constexpr Real kWhole = 1 / std::numeric_limits<Real>::epsilon();
  const Real rounder = range.whole ? kWhole : 0;
  const auto fault = [=](Real x) -> Real {
    return (x >= low) & (x <= high) & ((x >= kWhole) | (x + rounder - rounder == x)) ? 0 : 1;
  };
  constexpr int64_t kBlock = 16;
  std::array<Real, kBlock> faults{};
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int64_t k = 0; k < kBlock; ++k) faults[k] += fault(data[i + k]);
  }
  for (; i < count; ++i) faults[0] += fault(data[i]);
  return std::ranges::count(faults, 0) == kBlock;
}

// How many elements it has, not counting those that `expand` repeated, if they have no gaps.
inline std::optional<int64_t> dense_count(const at::Tensor& t) {
  if (t.is_non_overlapping_and_dense() || t.numel() == 0) return t.numel();
  int64_t count = 1;
  for (int64_t dim = t.dim() - 1; dim >= 0; --dim) {
    if (t.stride(dim) == 0 || t.size(dim) == 1) continue;
    if (t.stride(dim) != count) return std::nullopt;
    count *= t.size(dim);
  }
  return count;
}

// Several times faster than operators, at any size. Under a mode, reads must be operators.
inline std::optional<bool> always_in(const at::Tensor& t, const Range& range) {
  const bool unwatched =
      c10::default_included_set.isSupersetOf(c10::impl::tls_local_dispatch_key_set().included_);
  if (!unwatched || !t.is_cpu()) return std::nullopt;
  if (!is_plain(t)) {
    const auto* wrapper = dynamic_cast<const SeeThrough*>(t.unsafeGetTensorImpl());
    const at::Tensor* values = wrapper != nullptr ? wrapper->all_values() : nullptr;
    return values != nullptr ? cpu::always_in(*values, range) : std::nullopt;
  }
  const std::optional<int64_t> count = dense_count(t);
  const at::ScalarType dtype = t.scalar_type();
  if (!count || (dtype != at::kFloat && dtype != at::kDouble && dtype != at::kLong) ||
      !FastPathScope::take(FastPath::kRangeCheck)) {
    return std::nullopt;
  }
  if (dtype == at::kFloat) return scan(t.const_data_ptr<float>(), *count, range);
  if (dtype == at::kDouble) return scan(t.const_data_ptr<double>(), *count, range);
  const auto inside = [&](int64_t whole) {
    const auto x = static_cast<double>(whole);
    return (range.has_low ? x >= range.low : x > range.low) &&
           (range.has_high ? x <= range.high : x < range.high);
  };
  return std::all_of(t.const_data_ptr<int64_t>(), t.const_data_ptr<int64_t>() + *count, inside);
}

}  // namespace aleator::internal::cpu
