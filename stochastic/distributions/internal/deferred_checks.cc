#include "aleator/stochastic/distributions/internal/deferred_checks.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <ranges>

#include "aleator/dispatch/internal/see_through.h"

namespace aleator::internal {
namespace {

constexpr int kStepsBetweenReads = 100;
constexpr size_t kMostChecks = 10'000;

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
  // That have begun since the first of them.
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

}  // namespace

uint64_t begin_step(std::weak_ptr<const std::atomic<bool>> is_over) {
  Deferred& all = deferred();
  if (!all.checks.empty() && ++all.steps >= kStepsBetweenReads) read_deferred_checks();
  all.step_is_over = std::move(is_over);
  return next_moment;
}

bool in_step() {
  const auto is_over = deferred().step_is_over.lock();
  return is_over != nullptr && !*is_over;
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
                          "steps, or at once if the graph is strict)");
  }
}

}  // namespace aleator::internal
