// Ranges of numbers, which parameters and values are checked against.
#pragma once

#include <ATen/core/Tensor.h>

#include <limits>

namespace aleator::internal {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// `has_low` and `has_high` say whether the ends belong to it. NaN lies in no range.
struct Range {
  double low;
  double high;
  bool has_low;
  bool has_high;
  bool whole;
  // Completes "<argument> must ...".
  const char* constraint;
};

inline constexpr Range kAnyNumber{-kInf, kInf, true, true, false, "not be NaN"};
inline constexpr Range kFinite{-kInf, kInf, false, false, false, "be finite"};
inline constexpr Range kPositive{0, kInf, false, false, false, "be positive and finite"};
inline constexpr Range kNotNegative{0, kInf, true, false, false, "be finite and not negative"};
inline constexpr Range kUnit{0, 1, true, true, false, "lie in [0, 1]"};
inline constexpr Range kOpenUnit{0, 1, false, false, false, "lie in (0, 1)"};
inline constexpr Range kCount{0, kInf, true, false, true, "be a whole number, and not negative"};

// For each element.
at::Tensor lies_in(const at::Tensor& t, const Range& range);

// An invalid parameter or value. Python raises it as a ValueError too, as torch.distributions do.
struct InvalidArgument : c10::Error {
  explicit InvalidArgument(std::string message) : c10::Error(std::move(message)) {}
};

// Whether `t` is an ordinary dense tensor: not tracked, batched or a subclass.
inline bool is_plain(const at::Tensor& t) {
  const c10::DispatchKeySet rest = t.key_set() -
                                   c10::autograd_dispatch_keyset_with_ADInplaceOrView -
                                   c10::autocast_dispatch_keyset;
  return rest.highestFunctionalityKey() == c10::DispatchKey::Dense;
}

}  // namespace aleator::internal
