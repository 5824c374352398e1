#include "aleator/stochastic/distributions/validation.h"

#include <torch/csrc/autograd/forward_grad.h>

#include "aleator/dispatch/internal/hidden_samples.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/internal/cpu/range_check.h"

namespace aleator::internal {
namespace {

std::string complaint_of(std::string_view distribution, std::string_view argument,
                         std::string_view constraint) {
  return c10::str(distribution, ": ", argument, " must ", constraint);
}

// Throws, with the first element of `t` that fails. Without `shows_value`, `t` is the condition
// itself.
[[noreturn]] void reject(const std::string& complaint, const at::Tensor& t, const Range& range,
                         bool shows_value) {
  const auto* wrapper = dynamic_cast<const SeeThrough*>(t.unsafeGetTensorImpl());
  if (wrapper != nullptr) wrapper->note_failure();
  const at::Tensor* values = wrapper != nullptr ? wrapper->all_values() : &t;
  if (values == nullptr || !is_plain(*values)) throw InvalidArgument(complaint);
  const at::Tensor all = values->detach().cpu();
  const at::Tensor found = lies_in(all, range).logical_not().nonzero()[0].contiguous();
  const at::IntArrayRef index(found.const_data_ptr<int64_t>(), found.numel());
  at::Tensor value = all;
  for (const int64_t i : index) value = value[i];
  const std::string sample = wrapper != nullptr ? wrapper->describe_sample(index) : "";
  if (!shows_value && sample.empty()) throw InvalidArgument(complaint);
  throw InvalidArgument(
      c10::str(complaint, shows_value ? c10::str(" (got ", value.item<double>()) : " (it fails",
               sample, ")"));
}

constexpr Range kTrue{1, kInf, true, true};

}  // namespace

DistributionContext& distribution_context() {
  thread_local DistributionContext context;
  return context;
}

bool has_tangents() { return torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr; }

// Unlike `all()`, this operator looks across plates and returns a plain tensor.
bool always(const at::Tensor& condition) {
  const ScopedValue choosing(checks_may_fail, true);
  return condition.is_meta() || condition._is_all_true().item<bool>();
}

bool always_in(const at::Tensor& t, const Range& range) {
  if (const std::optional<bool> scanned = cpu::always_in(t, range)) return *scanned;
  return always(lies_in(t, range));
}

bool known_in(const at::Tensor& t, const Range& range) {
  return cpu::always_in(t, range).value_or(false);
}

void validate(std::string_view distribution, std::string_view argument, const at::Tensor& t,
              const Range& range) {
  if (!validating()) return;
  const auto complaint = [&] { return complaint_of(distribution, argument, range.constraint); };
  if (!t.is_cpu() && in_step() && defer_check(t, range, complaint)) return;
  const DeferrableCheck check(t, complaint);
  if (!always_in(t, range)) reject(complaint(), t, range, /*shows_value=*/true);
}

void validate_condition(std::string_view distribution, std::string_view argument,
                        std::string_view constraint, const at::Tensor& condition) {
  const auto complaint = [&] { return complaint_of(distribution, argument, constraint); };
  if (!condition.is_cpu() && in_step() && defer_check(condition, kTrue, complaint)) return;
  const DeferrableCheck check(condition, complaint);
  if (!always(condition)) reject(complaint(), condition, kTrue, /*shows_value=*/false);
}

void validate_unless_hidden(std::string_view distribution, std::string_view argument,
                            std::string_view constraint, c10::function_ref<at::Tensor()> holds) {
  validate(distribution, argument, constraint, [&] { return HiddenSamples::excusing(holds()); });
}

// A plain tensor is the same for all samples, so it is seldom worth the operators.
bool may_be_excused(const at::Tensor& t, const Range& range) {
  if (!validating() || !HiddenSamples::any()) return false;
  return is_plain(t) ? t.is_cpu() && !always_in(t, range) : !known_in(t, range);
}

at::Tensor replaced_unless(const at::Tensor& valid, const at::Tensor& t,
                           const at::Tensor& harmless) {
  HiddenSamples::replace(t);
  return t.where(valid, harmless);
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
