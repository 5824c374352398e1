#include "aleator/stochastic/distributions/internal/deferred_checks.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <iostream>
#include <mutex>
#include <ranges>
#include <thread>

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
  std::function<std::string()> complaint;
  uint64_t moment;
};

constinit std::atomic<uint64_t> next_moment = 0;

struct Unread {
  // The other's checks come first, as the older.
  void take(Unread& other) {
    checks.insert(checks.begin(), other.checks.begin(), other.checks.end());
    other.checks.clear();
    steps += std::exchange(other.steps, 0);
  }

  std::vector<DeferredCheck> checks;
  // How many steps have begun since the oldest of the checks.
  int steps = 0;
};

// The checks of threads that have ended.
struct Orphans : Unread {
  std::mutex mutex;
  std::atomic<bool> any = false;
};

Orphans& orphans() {
  // Never destroyed, since a thread may end after static objects have.
  static auto* const all = new Orphans();
  return *all;
}

struct Deferred : Unread {
  ~Deferred() {
    if (checks.empty()) return;
    const std::lock_guard lock(orphans().mutex);
    orphans().take(*this);
    orphans().any = true;
  }

  void adopt_orphans() {
    if (!orphans().any) return;
    const std::lock_guard lock(orphans().mutex);
    take(orphans());
    orphans().any = false;
  }

  std::weak_ptr<const std::atomic<bool>> step_is_over;
  std::string being_read;
  at::Tensor step_cost;
};

Deferred& deferred() {
  thread_local Deferred own;
  return own;
}

// By now the main thread's own state is destroyed, and torch's with it, so a new thread reads.
void report_at_exit() {
  if (!orphans().any) return;
  std::thread([] {
    try {
      const std::string failure = oldest_failure();
      if (!failure.empty()) std::cerr << "aleator: a step failed a check: " << failure << '\n';
    } catch (const c10::Error& error) {
      std::cerr << "aleator: the checks of the last steps could not be read: "
                << error.what_without_backtrace() << '\n';
    }
  }).join();
}

void add_check(const at::Tensor& least, const at::Tensor& greatest, Range range,
               std::function<std::string()> complaint) {
  // Registered after the device's own handlers, it runs before them.
  [[maybe_unused]] static const int registered = std::atexit(&report_at_exit);
  range.whole = false;
  deferred().checks.push_back({least, greatest, range, std::move(complaint), next_moment++});
}

void add_check(const at::Tensor& t, const Range& range, const std::string& complaint) {
  const auto [least, greatest] = t.dim() == 0 ? std::tuple(t.clone(), at::Tensor()) : t.aminmax();
  add_check(least, greatest.defined() ? greatest : least, range, [complaint] { return complaint; });
}

const at::Tensor* values_on_device(const at::Tensor& t) {
  if (t.is_cpu() || t.is_meta()) return nullptr;
  if (is_plain(t)) return &t;
  const auto* wrapper = dynamic_cast<const SeeThrough*>(t.unsafeGetTensorImpl());
  const at::Tensor* values = wrapper != nullptr ? wrapper->all_values() : nullptr;
  return values != nullptr ? values_on_device(*values) : nullptr;
}

}  // namespace

void count_step() {
  Deferred& all = deferred();
  all.adopt_orphans();
  if (!all.checks.empty() && ++all.steps >= kStepsBetweenReads) read_deferred_checks();
}

uint64_t begin_step(std::weak_ptr<const std::atomic<bool>> is_over) {
  count_step();
  deferred().step_is_over = std::move(is_over);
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

void defer_flag(const at::Tensor& passed, std::function<std::string()> complaint) {
  add_check(passed, passed, {1, kInf, true, true}, std::move(complaint));
}

bool has_deferred_since(uint64_t since) {
  return !deferred().checks.empty() && deferred().checks.back().moment >= since;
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

at::Tensor& cost_of_unchecked_step() { return deferred().step_cost; }

std::string oldest_failure() {
  Deferred& all = deferred();
  all.adopt_orphans();
  if (all.checks.empty()) return {};
  const std::vector<DeferredCheck> checks = std::exchange(all.checks, {});
  const int steps = std::exchange(all.steps, 0);
  std::vector<at::Tensor> extremes;
  for (const DeferredCheck& check : checks) {
    for (const at::Tensor& one : {check.least, check.greatest})
      extremes.push_back(one.to(checks[0].least.device()));
  }
  const at::Tensor found = at::stack(extremes).cpu().view({-1, 2});
  for (size_t i = 0; i < checks.size(); ++i) {
    const at::Tensor both = found[static_cast<int64_t>(i)].to(checks[i].least.scalar_type());
    if (lies_in(both, checks[i].range).all().item<bool>()) continue;
    all.checks = {checks[i]};
    all.steps = steps;
    return checks[i].complaint() +
           " (perhaps in an earlier step, whose gradient was 0: on a device, checks are read every "
           "100 steps, or at once if strict is set to true)";
  }
  return {};
}

void read_deferred_checks() {
  const std::string failure = oldest_failure();
  if (failure.empty()) return;
  deferred().checks.clear();
  deferred().steps = 0;
  throw InvalidArgument(failure);
}

DeferrableCheck::DeferrableCheck(const at::Tensor& t, c10::function_ref<std::string()> complaint)
    : is_on_device_(!t.is_cpu()) {
  if (is_on_device_) deferred().being_read = complaint();
}

DeferrableCheck::~DeferrableCheck() {
  if (is_on_device_) deferred().being_read.clear();
}

std::string DeferrableCheck::complaint() { return deferred().being_read; }

}  // namespace aleator::internal
