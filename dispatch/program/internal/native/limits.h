#pragma once

#include <array>
#include <cstdint>

namespace aleator::internal {

// The sizes up to which an operator becomes tasks. Any other stays a call of libtorch.
struct Limits {
  // By `Formula::Cost`.
  std::array<int64_t, 3> elements;
  // For operators that are never fused.
  int64_t row_elements;
  // The multiplications of a matrix product.
  int64_t products;
};

inline constexpr Limits kOnlyCalls{};
// Past these, libtorch's wider instructions repay the cost of calling it.
inline constexpr Limits kForLoops{{1 << 12, 1 << 8, 1 << 8}, 1 << 12, 1 << 10};
inline constexpr Limits kForFusion{{1 << 30, 1 << 30, 1 << 8}, 1 << 12, 1 << 14};

}  // namespace aleator::internal
