// Note [Fast paths]
// On small tensors an operator costs the same whatever it does, so some work on the CPU is done in
// plain loops instead. A fast path decides nothing: it gives what the operators beside it would,
// from the same random numbers, or declines. ALEATOR_FAST_PATHS=0 makes all of them decline.
// Whether a mode is on never decides, because tracing must not change a result by a rounding.
#pragma once

#include <c10/util/Exception.h>

#include <array>
#include <cstdlib>
#include <string_view>

#include "aleator/dispatch/internal/scoped_value.h"

namespace aleator::internal {

enum class FastPath : uint8_t {
  kOperator,
  kRangeCheck,
  kCopy,
  kBernoulli,
  kCategorical,
  kBinomial,
  kArithmetic,
  kGradientOfMean,
  kAdvantages,
  kRouting,
  kLookUp,
  kDensity,
  kChainStep,
  kCount
};

// Overrides the environment on this thread, and counts the fast paths that ran.
class [[nodiscard]] FastPathScope {
 public:
  explicit FastPathScope(bool on) : on_(on) {}
  // Turns every fast path off but `only`.
  explicit FastPathScope(FastPath only) : FastPathScope(false) { only_ = only; }

  int64_t runs(FastPath path) const { return runs_.at(static_cast<size_t>(path)); }

  // A fast path asks this last, once nothing else can make it decline.
  static bool take(FastPath path) {
    static const bool on_by_default = environment_allows();
    FastPathScope* scope = innermost_;
    if (scope == nullptr) return on_by_default;
    if (scope->on_) ++scope->runs_.at(static_cast<size_t>(path));
    return scope->on_ || path == scope->only_;
  }

 private:
  static bool environment_allows() {
    const char* text = std::getenv("ALEATOR_FAST_PATHS");
    const std::string_view value = text != nullptr ? text : "";
    TORCH_CHECK(value.empty() || value == "0" || value == "1", "ALEATOR_FAST_PATHS is '", value,
                "'; set it to 0 or 1, or leave it unset");
    return value != "0";
  }

  static inline thread_local FastPathScope* innermost_ = nullptr;
  bool on_;
  FastPath only_ = FastPath::kCount;
  ScopedValue<FastPathScope*> entered_{innermost_, this};
  mutable std::array<int64_t, static_cast<size_t>(FastPath::kCount)> runs_{};
};

}  // namespace aleator::internal
