#include "aleator/stochastic/distributions/validation.h"

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/csrc/autograd/forward_grad.h>

#include <cmath>
#include <utility>

#include "aleator/dispatch/see_through.h"

namespace aleator {
namespace {

using internal::Range;

thread_local bool validation_on = true;

// In blocks and without branches, so that the compiler vectorises it.
template <class Real>
bool scan(const Real* data, int64_t count, const Range& range) {
  const auto end = [](double bound, bool included, double inwards) {
    return included ? static_cast<Real>(bound)
                    : std::nextafter(static_cast<Real>(bound), static_cast<Real>(inwards));
  };
  const Real low = end(range.low, range.has_low, internal::kInf);
  const Real high = end(range.high, range.has_high, -internal::kInf);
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
std::optional<int64_t> dense_count(const at::Tensor& t) {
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
std::optional<bool> scan_memory(const at::Tensor& t, const Range& range) {
  const bool unwatched =
      c10::default_included_set.isSupersetOf(c10::impl::tls_local_dispatch_key_set().included_);
  if (!unwatched || !t.is_cpu()) return std::nullopt;
  if (!internal::is_plain(t)) {
    const auto* wrapper = dynamic_cast<const internal::SeeThrough*>(t.unsafeGetTensorImpl());
    const at::Tensor* values = wrapper != nullptr ? wrapper->all_values() : nullptr;
    return values != nullptr ? scan_memory(*values, range) : std::nullopt;
  }
  const std::optional<int64_t> count = dense_count(t);
  if (!count) return std::nullopt;
  if (t.scalar_type() == at::kFloat) return scan(t.const_data_ptr<float>(), *count, range);
  if (t.scalar_type() == at::kDouble) return scan(t.const_data_ptr<double>(), *count, range);
  if (t.scalar_type() != at::kLong) return std::nullopt;
  const auto inside = [&](int64_t whole) {
    const auto x = static_cast<double>(whole);
    return (range.has_low ? x >= range.low : x > range.low) &&
           (range.has_high ? x <= range.high : x < range.high);
  };
  return std::all_of(t.const_data_ptr<int64_t>(), t.const_data_ptr<int64_t>() + *count, inside);
}

}  // namespace

NoValidation::NoValidation(bool applies)
    : was_validating_(std::exchange(validation_on, validation_on && !applies)) {}

NoValidation::~NoValidation() { validation_on = was_validating_; }

namespace internal {

bool validating() { return validation_on; }

bool is_plain(const at::Tensor& t) {
  const c10::DispatchKeySet rest = t.key_set() -
                                   c10::autograd_dispatch_keyset_with_ADInplaceOrView -
                                   c10::autocast_dispatch_keyset;
  return rest.highestFunctionalityKey() == c10::DispatchKey::Dense;
}

bool has_tangents() { return torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr; }

// Unlike `all()`, this operator looks across plates and returns a plain tensor.
bool always(const at::Tensor& condition) {
  return condition.is_meta() || condition._is_all_true().item<bool>();
}

bool always_in(const at::Tensor& t, const Range& range) {
  if (const std::optional<bool> scanned = scan_memory(t, range)) return *scanned;
  at::Tensor inside = range.has_low ? t.ge(range.low) : t.gt(range.low);
  if (!range.has_high || range.high < kInf) {
    inside = inside.logical_and(range.has_high ? t.le(range.high) : t.lt(range.high));
  }
  return always(range.whole && t.is_floating_point() ? inside.logical_and(t.detach().floor().eq(t))
                                                     : inside);
}

bool known_in(const at::Tensor& t, const Range& range) {
  return scan_memory(t, range).value_or(false);
}

void validate(std::string_view distribution, std::string_view argument, const at::Tensor& t,
              const Range& range) {
  TORCH_CHECK(!validating() || always_in(t, range), distribution, ": ", argument, " must ",
              range.constraint);
}

std::optional<c10::DimVector> broadcast(at::IntArrayRef a, at::IntArrayRef b) {
  if (a.size() < b.size()) std::swap(a, b);
  c10::DimVector shape(a);
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = shape[a.size() - b.size() + i];
    if (size != b[i] && size != 1 && b[i] != 1) return std::nullopt;
    if (size == 1) size = b[i];
  }
  return shape;
}

}  // namespace internal
}  // namespace aleator
