#include "aleator/stochastic/distributions/validation.h"

#include <torch/csrc/autograd/forward_grad.h>

#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/internal/cpu/range_check.h"

namespace aleator::internal {

DistributionContext& distribution_context() {
  thread_local DistributionContext context;
  return context;
}

bool is_plain(const at::Tensor& t) {
  const c10::DispatchKeySet rest = t.key_set() -
                                   c10::autograd_dispatch_keyset_with_ADInplaceOrView -
                                   c10::autocast_dispatch_keyset;
  return rest.highestFunctionalityKey() == c10::DispatchKey::Dense;
}

bool has_tangents() { return torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr; }

// Unlike `all()`, this operator looks across plates and returns a plain tensor.
bool always(const at::Tensor& condition) {
  const ScopedValue choosing(checks_may_fail, true);
  return condition.is_meta() || condition._is_all_true().item<bool>();
}

bool always_in(const at::Tensor& t, const Range& range) {
  if (const std::optional<bool> scanned = cpu::always_in(t, range)) return *scanned;
  at::Tensor inside = range.has_low ? t.ge(range.low) : t.gt(range.low);
  if (!range.has_high || range.high < kInf) {
    inside = inside.logical_and(range.has_high ? t.le(range.high) : t.lt(range.high));
  }
  return always(range.whole && t.is_floating_point() ? inside.logical_and(t.detach().floor().eq(t))
                                                     : inside);
}

bool known_in(const at::Tensor& t, const Range& range) {
  return cpu::always_in(t, range).value_or(false);
}

void validate(std::string_view distribution, std::string_view argument, const at::Tensor& t,
              const Range& range) {
  if (!validating()) return;
  const auto complaint = [&] {
    return c10::str(distribution, ": ", argument, " must ", range.constraint);
  };
  if (!t.is_cpu() && in_step() && defer_check(t, range, complaint)) return;
  if (!always_in(t, range)) reject(distribution, argument, range.constraint, t);
}

void validate_condition(std::string_view distribution, std::string_view argument,
                        std::string_view constraint, const at::Tensor& condition) {
  const auto complaint = [&] {
    return c10::str(distribution, ": ", argument, " must ", constraint);
  };
  if (!condition.is_cpu() && in_step() && defer_check(condition, {1, kInf, true, true}, complaint))
    return;
  if (!always(condition)) reject(distribution, argument, constraint, condition);
}

void reject(std::string_view distribution, std::string_view argument, std::string_view constraint,
            const at::Tensor& evidence) {
  if (const auto* wrapper = dynamic_cast<const SeeThrough*>(evidence.unsafeGetTensorImpl())) {
    wrapper->note_failure();
  }
  throw InvalidArgument(c10::str(distribution, ": ", argument, " must ", constraint));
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

}  // namespace aleator::internal
