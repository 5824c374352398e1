#include "aleator/stochastic/distributions/validation.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/forward_grad.h>

#include <ranges>

#include "aleator/dispatch/internal/hidden_samples.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/internal/cpu/range_check.h"

namespace aleator::internal {
namespace {

constexpr int kStepsBetweenReads = 100;
constexpr size_t kMostChecks = 10'000;

std::string complaint_of(std::string_view distribution, std::string_view argument,
                         std::string_view constraint) {
  return c10::str(distribution, ": ", argument, " must ", constraint);
}

struct DeferredCheck {
  // NaN if any element is.
  at::Tensor least;
  at::Tensor greatest;
  Range range;
  std::string complaint;
  uint64_t moment;
};

constinit std::atomic<uint64_t> next_moment = 0;

struct Deferred {
  std::weak_ptr<const std::atomic<bool>> step_is_over;
  std::vector<DeferredCheck> checks;
  // How many steps have begun since the oldest of the checks.
  int steps = 0;
};

Deferred& deferred() {
  thread_local Deferred own;
  return own;
}

const at::Tensor* values_on_device(const at::Tensor& t) {
  if (t.is_cpu() || t.is_meta()) return nullptr;
  if (is_plain(t)) return &t;
  const auto* wrapper = dynamic_cast<const SeeThrough*>(t.unsafeGetTensorImpl());
  const at::Tensor* values = wrapper != nullptr ? wrapper->all_values() : nullptr;
  return values != nullptr ? values_on_device(*values) : nullptr;
}

void add_check(const at::Tensor& t, Range range, std::string complaint) {
  range.whole = false;
  const auto [least, greatest] = t.dim() == 0 ? std::tuple(t.clone(), at::Tensor()) : t.aminmax();
  deferred().checks.push_back(
      {least, greatest.defined() ? greatest : least, range, std::move(complaint), next_moment++});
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

bool in_step() {
  const auto is_over = deferred().step_is_over.lock();
  return is_over != nullptr && !*is_over;
}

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

at::Tensor lies_in(const at::Tensor& t, const Range& range) {
  const IgnoreJumps only_checks;
  at::Tensor inside = range.has_low ? t.ge(range.low) : t.gt(range.low);
  if (!range.has_high || range.high < kInf) {
    inside = inside.logical_and(range.has_high ? t.le(range.high) : t.lt(range.high));
  }
  return range.whole && t.is_floating_point() ? inside.logical_and(t.detach().floor().eq(t))
                                              : inside;
}

bool known_in(const at::Tensor& t, const Range& range) {
  return cpu::always_in(t, range).value_or(false);
}

void validate(std::string_view distribution, std::string_view argument, const at::Tensor& t,
              const Range& range) {
  if (!validating()) return;
  const auto complaint = [&] { return complaint_of(distribution, argument, range.constraint); };
  if (!t.is_cpu() && in_step() && defer_check(t, range, complaint)) return;
  if (!always_in(t, range)) reject(complaint(), t, range, /*shows_value=*/true);
}

void validate_condition(std::string_view distribution, std::string_view argument,
                        std::string_view constraint, const at::Tensor& condition) {
  const auto complaint = [&] { return complaint_of(distribution, argument, constraint); };
  if (!condition.is_cpu() && in_step() && defer_check(condition, kTrue, complaint)) return;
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

uint64_t begin_step(std::weak_ptr<const std::atomic<bool>> is_over) {
  Deferred& all = deferred();
  if (!all.checks.empty() && ++all.steps >= kStepsBetweenReads) read_deferred_checks();
  all.step_is_over = std::move(is_over);
  return next_moment;
}

bool defer_check(const at::Tensor& t, const Range& range,
                 c10::function_ref<std::string()> complaint) {
  const at::Tensor* values = values_on_device(t);
  if (values == nullptr) return false;
  if (values->numel() == 0) return true;
  if (deferred().checks.size() >= kMostChecks) read_deferred_checks();
  const at::Tensor plain = values->detach();
  add_check(plain, range, complaint());
  if (range.whole && plain.is_floating_point())
    add_check(plain.frac(), {0, 0, true, true}, complaint());
  return true;
}

at::Tensor unless_failed(const at::Tensor& total, uint64_t since) {
  // A NaN or an infinity reaches the cost by itself.
  at::Tensor passed;
  const auto require = [&](const at::Tensor& holds) {
    passed =
        passed.defined() ? passed.logical_and(holds.to(total.device())) : holds.to(total.device());
  };
  for (const auto& [least, greatest, range, complaint, moment] :
       std::views::reverse(deferred().checks)) {
    if (moment < since) break;
    if (range.low > -kInf) require(range.has_low ? least.ge(range.low) : least.gt(range.low));
    if (range.high < kInf)
      require(range.has_high ? greatest.le(range.high) : greatest.lt(range.high));
  }
  return passed.defined() ? at::where(passed, total, kNan) : total;
}

void read_deferred_checks() {
  Deferred& all = deferred();
  if (all.checks.empty()) return;
  const std::vector<DeferredCheck> checks = std::exchange(all.checks, {});
  all.steps = 0;
  std::vector<at::Tensor> extremes;
  for (const DeferredCheck& check : checks) {
    for (const at::Tensor& one : {check.least, check.greatest})
      extremes.push_back(one.to(checks[0].least.device()));
  }
  const at::Tensor found = at::stack(extremes).cpu().view({-1, 2});
  for (size_t i = 0; i < checks.size(); ++i) {
    const at::Tensor both = found[static_cast<int64_t>(i)].to(checks[i].least.scalar_type());
    if (always_in(both, checks[i].range)) continue;
    throw InvalidArgument(checks[i].complaint +
                          " (perhaps in an earlier step: on a device, checks are read every 100 "
                          "steps, or at once if strict is set to true)");
  }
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
