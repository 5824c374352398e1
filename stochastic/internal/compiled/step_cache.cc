#include "aleator/stochastic/internal/compiled/step_cache.h"

#include <ATen/autocast_mode.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/DefaultDtype.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/program/internal/native/loops.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/compiled/comparison.h"
#include "aleator/stochastic/internal/compiled/recorded_step.h"

namespace aleator::internal {
namespace {

// A guard that fails adds 2 to a recording's misses, and a replay takes 1 off.
constexpr int kMostMisses = 12;
constexpr int64_t kMostDropped = 2;

constexpr const char* kSharesMemory =
    "it writes to memory that an input shares with another of its tensors; reach that memory one "
    "way only";

// Empty if nothing about this call stands in the way.
std::string reason_not_to_compile(const std::vector<at::Tensor>& inputs) {
  if (c10::impl::tls_local_dispatch_key_set().included_ != c10::default_included_set ||
      !at::GradMode::is_enabled() || has_tangents()) {
    return "it is called under a mode, a transform, no_grad or another compiled step";
  }
  const auto is_odd = [](const at::Tensor& t) {
    return !t.defined() || !is_ordinary(t) || t.is_meta();
  };
  if (std::ranges::any_of(inputs, is_odd))
    return "an input is not a plain, dense tensor; give it its plates inside the model";
  for (size_t i = 0; i < inputs.size(); ++i) {
    TORCH_CHECK(has_its_memory(inputs[i]), "compile: the storage of input ", i,
                " has been shrunk; give a whole tensor");
  }
  return {};
}

}  // namespace

// A recording; a trial, which holds no program but allows one more try; or else a refusal.
struct StepCache::Entry {
  Entry(Key key, std::string reason) : key(std::move(key)), reason(std::move(reason)) {}

  Key key;
  std::unique_ptr<RecordedStep> step;
  bool is_trial = false;
  std::string reason;
  std::any state;
  std::atomic<bool> is_busy = false;
  std::atomic<uint64_t> last_used = 0;
  int misses = 0;
};

// What `find` found, or null. It keeps other threads from a recording, who then make their own.
class StepCache::Claim {
 public:
  Claim(std::shared_ptr<Entry> entry, bool replays) : entry(std::move(entry)), replays(replays) {}
  ~Claim() {
    if (replays) entry->is_busy.store(false, std::memory_order_release);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  bool refuses() const { return entry && !replays && !entry->is_trial; }

  std::shared_ptr<Entry> entry;
  bool replays;
};

StepCache::StepCache(CompileOptions options)
    : graph_options_{options.particles, options.max_elements, std::move(options.generator),
                     options.strict},
      max_recordings_(at_least(1, "compile", "max_recordings", options.max_recordings)) {
  at_least(1, "compile", "particles", options.particles);
  at_least(1, "compile", "max_elements", options.max_elements);
}

StepCache::Key StepCache::key_of(const std::vector<at::Tensor>& inputs) {
  c10::DispatchKeySet off = c10::impl::tls_local_dispatch_key_set().excluded_;
  Key key = {static_cast<int64_t>(off.raw_repr()),
             static_cast<int64_t>(c10::get_default_dtype_as_scalartype()),
             static_cast<int64_t>(at::autocast::get_autocast_dtype(at::kCPU)),
             static_cast<int64_t>(at::autocast::get_autocast_dtype(at::kCUDA)),
             validating() ? 1 : 0};
  for (const at::Tensor& input : inputs) {
    key.append({-1, static_cast<int64_t>(input.scalar_type()),
                static_cast<int64_t>(input.device().type()), input.device().index(),
                input.requires_grad() ? 1 : 0});
    key.append(input.sizes().begin(), input.sizes().end());
  }
  return key;
}

std::shared_ptr<const StepCache::Entries> StepCache::entries() const {
  const std::lock_guard lock(mutex_);
  return entries_;
}

void StepCache::replace(const std::shared_ptr<Entry>& old, const std::shared_ptr<Entry>& made) {
  std::shared_ptr<const Entries> freed_unlocked;
  const std::lock_guard lock(mutex_);
  Entries next = *entries_;
  std::erase(next, old);
  if (made && std::ssize(next) >= max_recordings_)
    next.erase(std::ranges::min_element(next, {},
                                        [](const auto& entry) { return entry->last_used.load(); }));
  if (made) {
    made->last_used = ++clock_;
    next.push_back(made);
  }
  freed_unlocked = std::exchange(entries_, std::make_shared<Entries>(std::move(next)));
}

void StepCache::set_last(std::shared_ptr<Entry> entry) {
  const std::lock_guard lock(mutex_);
  last_.swap(entry);
}

void StepCache::set_report(StepReport report) {
  const std::lock_guard lock(mutex_);
  std::swap(report_, report);
}

StepReport StepCache::report() const {
  const std::lock_guard lock(mutex_);
  return report_;
}

void StepCache::say_once(StepHost& step_host, const std::shared_ptr<Entry>& refusal) {
  set_last(refusal);
  if (const std::lock_guard lock(mutex_); !said_.insert(refusal->reason).second) return;
  step_host.warn("compile: the step runs uncompiled, because " + refusal->reason);
}

void StepCache::refuse(StepHost& step_host, const Key& key, const std::shared_ptr<Entry>& old,
                       const std::string& reason) {
  const auto refusal = std::make_shared<Entry>(key, reason);
  replace(old, refusal);
  say_once(step_host, refusal);
}

StepCache::Claim StepCache::find(StepHost& step_host, const Key& key) {
  std::shared_ptr<Entry> other;
  for (const auto all = entries(); const std::shared_ptr<Entry>& entry : *all) {
    if (entry->key != key) continue;
    if (!entry->step) {
      if (!other || !entry->is_trial) other = entry;
    } else if (entry->step->is_stale()) {
      replace(entry, nullptr);
    } else if (entry->step->is_as_recorded() && step_host.holds(entry->state) &&
               !entry->is_busy.exchange(true, std::memory_order_acquire)) {
      entry->last_used = ++clock_;
      return {entry, true};
    }
  }
  if (other) {
    other->last_used = ++clock_;
  } else if (recordings_since_replay_ >= 2 * max_recordings_) {
    other = std::make_shared<Entry>(
        key,
        "each call would record again: a shape, a number or a tensor that the model refers to "
        "keeps changing; give it as a tensor input of one shape, or raise max_recordings; then "
        "compile again");
  }
  return {std::move(other), false};
}

at::Tensor StepCache::record(StepHost& step_host, const Key& key,
                             const std::shared_ptr<Entry>& trial,
                             const std::vector<at::Tensor>& inputs, bool delivers) {
  RecordedStep::Attempt attempt = RecordedStep::record(step_host, graph_options_, inputs, delivers);
  ++recordings_;
  ++recordings_since_replay_;
  at::Tensor cost = attempt.result.cost;
  if (delivers) {
    set_report(std::move(attempt.result.report));
    host.wait([&] { std::move(attempt.result).deliver(); });
  }

  const auto made =
      std::make_shared<Entry>(key, attempt.graph_break ? attempt.graph_break->reason : "");
  made->step = std::move(attempt.step);
  made->state = std::move(attempt.watch.state);
  if (made->step) made->step->prepare(step_host);
  // A first step may make what later ones only use.
  made->is_trial = attempt.graph_break && attempt.graph_break->may_be_one_off && !trial;
  if (!made->reason.empty() && !made->is_trial) {
    refuse(step_host, key, trial, made->reason);
    return cost;
  }
  replace(trial, made);
  set_last(made);
  return cost;
}

void StepCache::note_miss(StepHost& step_host, const std::shared_ptr<Entry>& entry,
                          const std::string& error) {
  if (!error.empty()) return refuse(step_host, entry->key, entry, "its replay failed: " + error);
  entry->misses += 2;
  if (entry->misses < kMostMisses) return;
  // The parameters may have drifted to where another path is the usual one.
  if (dropped_for_misses_++ < kMostDropped) return replace(entry, nullptr);
  refuse(step_host, entry->key, entry,
         "a choice that an estimator, a sampler or a backward pass makes from the values differs "
         "from step to step");
}

at::Tensor StepCache::run(StepHost& step_host, const std::vector<at::Tensor>& inputs) {
  TORCH_CHECK(at::GradMode::is_enabled(),
              "compile: gradients are switched off, but a step takes one; to evaluate, call the "
              "model itself with a new Graph, and take its surrogate()");
  const auto uncompiled = [&] {
    StepResult result = run_uncompiled(step_host, graph_options_, inputs, true);
    set_report(std::move(result.report));
    return result.cost;
  };
  if (std::string reason = reason_not_to_compile(inputs); !reason.empty()) {
    at::Tensor cost = uncompiled();
    say_once(step_host, std::make_shared<Entry>(Key(), std::move(reason)));
    return cost;
  }
  const Key key = key_of(inputs);
  const Claim claim = find(step_host, key);
  if (claim.refuses()) {
    say_once(step_host, claim.entry);
    return uncompiled();
  }
  if (!claim.replays) return record(step_host, key, claim.entry, inputs, true);
  if (claim.entry->step->writes_shared_memory(inputs)) {
    say_once(step_host, std::make_shared<Entry>(Key(), kSharesMemory));
    return uncompiled();
  }

  at::Tensor cost;
  StepReport report;
  std::string error;
  host.wait([&] {
    StepResult result;
    try {
      result = claim.entry->step->replay(inputs);
    } catch (const GuardFailed&) {
      return;
    } catch (const std::exception& failure) {
      if (host.is_interrupt(failure)) throw;
      error = failure.what();
      error.resize(std::min(error.size(), error.find('\n')));
      return;
    }
    cost = result.cost;
    report = std::move(result.report);
    std::move(result).deliver();
  });
  set_last(claim.entry);
  if (cost.defined()) {
    set_report(std::move(report));
    claim.entry->misses = std::max(0, claim.entry->misses - 1);
    recordings_since_replay_.store(0, std::memory_order_relaxed);
    return cost;
  }
  // See Note [Guards]. If the fault is the model's, this throws.
  cost = uncompiled();
  note_miss(step_host, claim.entry, error);
  return cost;
}

Verdict StepCache::verify(StepHost& step_host, const std::vector<at::Tensor>& inputs,
                          double tolerance) {
  not_negative("verify", "tolerance", tolerance);
  const auto unchecked = [](const std::string& reason) {
    return Verdict{.agree = false, .message = "the step runs uncompiled, because " + reason};
  };
  if (const std::string reason = reason_not_to_compile(inputs); !reason.empty())
    return unchecked(reason);
  const Key key = key_of(inputs);
  // Each run may write to its inputs.
  const auto copies = [&] {
    std::vector<at::Tensor> all = inputs;
    for (at::Tensor& input : all)
      input = input.detach().clone().requires_grad_(input.requires_grad());
    return all;
  };
  while (true) {
    const Claim claim = find(step_host, key);
    if (claim.refuses()) return unchecked(claim.entry->reason);
    if (!claim.replays) {
      record(step_host, key, claim.entry, copies(), false);
      continue;
    }
    set_last(claim.entry);
    RecordedStep& step = *claim.entry->step;
    if (step.writes_shared_memory(inputs)) return unchecked(kSharesMemory);
    StepOutcome compiled{copies()};
    StepOutcome expected{copies()};
    try {
      compiled.result = step.replay(compiled.inputs);
    } catch (const GuardFailed&) {
      run_uncompiled(step_host, graph_options_, expected.inputs, false);
      note_miss(step_host, claim.entry, "");
      continue;
    }
    compiled.written = step.rollback().written();
    step.rollback().restore();
    expected.result = run_uncompiled(step_host, graph_options_, expected.inputs, false);
    expected.written = step.rollback().written();
    return compare_steps(compiled, expected, tolerance);
  }
}

std::optional<Program> StepCache::program() const {
  const std::lock_guard lock(mutex_);
  return last_ && last_->step ? std::optional(last_->step->program()) : std::nullopt;
}

std::string StepCache::why_uncompiled() const {
  const std::lock_guard lock(mutex_);
  return last_ && !last_->is_trial ? last_->reason : "";
}

std::vector<std::any> StepCache::states() const {
  std::vector<std::any> states;
  for (const auto all = entries(); const std::shared_ptr<Entry>& entry : *all)
    states.push_back(entry->state);
  return states;
}

}  // namespace aleator::internal
