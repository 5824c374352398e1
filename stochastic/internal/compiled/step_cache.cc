#include "aleator/stochastic/internal/compiled/step_cache.h"

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/program/internal/native/loops.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/compiled/step_file.h"

namespace aleator::internal {
namespace {

// A guard that fails adds 2 to a recording's misses, and a replay takes 1 off.
constexpr int kMostMisses = 12;
constexpr int64_t kMostDropped = 2;
// The first check of a recording comes after this many times its cost. The interval then doubles.
constexpr int64_t kReplaysPerCheck = 50;
constexpr int64_t kMostDoublings = 3;
// The calls after which a reason to run uncompiled is tested again.
constexpr int64_t kFirstRetry = 8;
constexpr int64_t kLongestRetry = 512;
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
// How far a replay with extra rounds of a loop may be from the uncompiled step.
constexpr double kLoopTolerance = 1e-4;

constexpr const char* kSharesMemory =
    "it writes to memory that an input shares with another of its tensors; reach that memory one "
    "way only";
constexpr const char* kUnseenAdvice =
    "; no guard sees the clock, a file, or what C or C++ keeps, so give what changes as a tensor "
    "input";

}  // namespace

struct StepCache::Replayable {
  explicit Replayable(StepProgram contents) : step(std::move(contents)) {}

  RecordedStep step;
  std::atomic<bool> is_busy = false;
  int misses = 0;
  // Those of its executable, for other threads to read under the lock.
  std::pair<std::string, std::string> backend;
};

// What the recordings so far have shown.
struct StepCache::Standing {
  // Why it runs uncompiled. That stands until a recording is confirmed.
  std::string reason;
  int64_t retry = 0;
  // Recordings since then with a graph break that a first step may have, or that ran new code.
  int doubts = 0;
  int surprises = 0;
  // How many more recordings must agree with this one before it is replayed.
  int confirmations_due = 1;
  bool has_differed = false;
  int64_t checks = 0;
};

// A recording; or, with none, a refusal or the leave to try again.
struct StepCache::Entry {
  Entry(StepKey key, Standing standing) : key(std::move(key)), standing(std::move(standing)) {}

  bool is_confirmed() const { return recording && standing.confirmations_due == 0; }

  StepKey key;
  Standing standing;
  std::shared_ptr<Replayable> recording;
  // If it is empty, the entry serves whatever the state.
  std::any state;
  // The calls before it records again.
  std::atomic<int64_t> wait = 0;
  // Since it was recorded.
  std::atomic<int64_t> replays = 0;
  std::atomic<uint64_t> last_used = 0;
};

// What `find` found, or null. It keeps other threads from a recording, who then make their own.
class StepCache::Claim {
 public:
  explicit Claim(EntryPtr entry) : entry(std::move(entry)) {}
  ~Claim() {
    if (entry && entry->recording)
      entry->recording->is_busy.store(false, std::memory_order_release);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  EntryPtr entry;
};

StepCache::StepCache(CompileOptions options)
    : graph_options_{options.particles, options.max_elements, std::move(options.generator),
                     options.strict},
      fuse_(options.fuse),
      max_recordings_(at_least(1, "compile", "max_recordings", options.max_recordings)) {
  at_least(1, "compile", "particles", options.particles);
  at_least(1, "compile", "max_elements", options.max_elements);
}

std::shared_ptr<const StepCache::Entries> StepCache::entries() const {
  const std::lock_guard lock(mutex_);
  return entries_;
}

StepCache::EntryPtr StepCache::last() const {
  const std::lock_guard lock(mutex_);
  return last_;
}

void StepCache::replace(const EntryPtr& old, const EntryPtr& made) {
  if (made) set_last(made);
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

void StepCache::set_last(EntryPtr entry) {
  const std::lock_guard lock(mutex_);
  last_.swap(entry);
}

at::Tensor StepCache::publish(StepResult result) {
  const std::lock_guard lock(mutex_);
  std::swap(report_, result.report);
  return std::move(result.cost);
}

StepReport StepCache::report() const {
  const std::lock_guard lock(mutex_);
  return report_;
}

std::map<std::string, at::Tensor> StepCache::costs() const {
  read_deferred_checks();
  return report().costs;
}

void StepCache::say_once(StepHost& step_host, const EntryPtr& refusal) {
  const std::string& reason = refusal->standing.reason;
  set_last(refusal);
  if (const std::lock_guard lock(mutex_); reason.empty() || !said_.insert(reason).second) return;
  step_host.warn("compile: the step runs uncompiled, because " + reason);
}

StepCache::EntryPtr StepCache::refusal(const StepKey& key, const Standing& standing,
                                       std::string reason) {
  const int64_t retry = std::clamp(2 * standing.retry, kFirstRetry, kLongestRetry);
  auto entry = std::make_shared<Entry>(key, Standing{std::move(reason), retry});
  entry->wait = retry;
  return entry;
}

StepCache::Claim StepCache::find(StepHost& step_host, const StepKey& key) {
  EntryPtr other;
  for (const auto all = entries(); const EntryPtr& entry : *all) {
    if (entry->key != key) continue;
    if (!entry->recording) {
      // A refusal is for the state that it was made in, but a further try is for any.
      if (entry->wait <= 0 || !entry->state.has_value() || step_host.holds(entry->state))
        other = entry;
    } else if (entry->recording->step.is_stale()) {
      replace(entry, nullptr);
    } else if (entry->recording->step.is_as_recorded() && step_host.holds(entry->state) &&
               !entry->recording->is_busy.exchange(true, std::memory_order_acquire)) {
      entry->last_used = ++clock_;
      return Claim(entry);
    }
  }
  if (other) other->last_used = ++clock_;
  return Claim(std::move(other));
}

StepCache::EntryPtr StepCache::thrashing(StepHost& step_host, const StepKey& key) {
  if (new_since_replay_ < 2 * max_recordings_) return nullptr;
  const int64_t calls = ++calls_while_thrashing_;
  const bool is_power_of_two = (calls & (calls - 1)) == 0;
  if (calls >= 2 * kFirstRetry && (is_power_of_two || calls % kLongestRetry == 0)) return nullptr;
  EntryPtr previous = last();
  if (previous && previous->key.empty() && calls > 1) return previous;
  const std::string name = previous && previous->key == key && previous->state.has_value()
                               ? step_host.what_changed(previous->state)
                               : "";
  return refusal(
      {}, {},
      c10::str(
          "each call would record again: ",
          name.empty() ? "a shape, a number, a tensor or an input that is no tuple, list or dict"
                       : "'" + name + "'",
          " keeps changing; give it as a tensor input of one shape, or raise ", "max_recordings"));
}

StepCache::EntryPtr StepCache::judge(StepHost& step_host, const StepKey& key, const EntryPtr& old,
                                     Attempt& attempt) {
  Standing standing = old ? old->standing : Standing();
  const bool is_retry = !standing.reason.empty();
  const auto entry_with = [&](std::shared_ptr<Replayable> recording, std::any state) {
    auto entry = std::make_shared<Entry>(key, standing);
    entry->recording = std::move(recording);
    entry->state = std::move(state);
    return entry;
  };
  if ((!old || !old->recording) && !is_retry) ++recordings_;
  if (!attempt.step) {
    const GraphBreak& why = *attempt.graph_break;
    // A first step may make what later ones only use.
    if (why.may_be_one_off && standing.doubts++ == 0)
      return entry_with(nullptr, std::move(attempt.watch.state));
    EntryPtr refused = refusal(key, standing, why.reason);
    if (!why.may_be_one_off) refused->state = std::move(attempt.watch.state);
    return refused;
  }
  auto made = std::make_shared<Replayable>(std::move(*attempt.step));
  if (!old || !old->recording) {
    standing.confirmations_due = 1;
    return entry_with(made, std::move(attempt.watch.state));
  }

  RecordedStep& older = old->recording->step;
  Difference difference = made->step.difference_from(older);
  if (difference.text.empty() && !difference.took_another_path &&
      !step_host.same_form(older.contents().report, made->step.contents().report))
    difference.text = "it returns other numbers";
  if (!difference.text.empty() && (old->replays > 0 || standing.has_differed)) {
    // What changed unseen may do so again at any call, so this reason never lapses.
    EntryPtr refused = refusal(
        key, standing,
        c10::str("it changes with nothing that a guard can see: ", difference.text, kUnseenAdvice));
    refused->wait = kNever;
    if (old->replays == 0) return refused;
    replace(old, refused);
    TORCH_CHECK(false, "compile: the model has changed unseen, so up to ", old->replays.load(),
                " earlier calls may have been stale: ", difference.text, kUnseenAdvice,
                ". This call added no gradient, and later ones run uncompiled");
  }
  const bool is_longer = made->step.loop_ends().rounds() > older.loop_ends().rounds();
  const bool was_confirmed = old->is_confirmed();
  if (!difference.text.empty()) {
    // Only the first step may have been different.
    standing.has_differed = true;
    standing.confirmations_due = 2;
  } else if (attempt.watch.ran_more) {
    if (++standing.surprises > 3)
      return refusal(key, standing, "it runs new code in each call; make that outside the model");
    standing.confirmations_due = std::max(standing.confirmations_due, 1);
  } else if (!was_confirmed) {
    --standing.confirmations_due;
  }
  const bool is_new = !difference.text.empty() || is_longer;
  const bool keeps_older =
      !is_new && !attempt.watch.ran_more &&
      (was_confirmed || made->step.loop_ends().rounds() < older.loop_ends().rounds());
  if (standing.confirmations_due > 0) {
    if (is_new && !is_retry) ++recordings_;
    return entry_with(keeps_older ? old->recording : made,
                      keeps_older ? old->state : std::move(attempt.watch.state));
  }
  if (is_new || is_retry) ++recordings_;
  const bool is_check = was_confirmed && old->wait <= 0;
  standing = {.retry = standing.retry,
              .confirmations_due = 0,
              .checks = standing.checks + (is_check ? 1 : 0)};
  EntryPtr entry = entry_with(keeps_older ? old->recording : made,
                              keeps_older ? old->state : std::move(attempt.watch.state));
  entry->wait = (kReplaysPerCheck << std::min(standing.checks, kMostDoublings)) *
                made->step.replays_per_recording(attempt.watch.size);
  if (difference.took_another_path) {
    // Only what led up to that guard has been compared.
    entry->replays = old->replays.load();
    older.loop_ends().doubt();
  }
  return entry;
}

at::Tensor StepCache::record(StepHost& step_host, const StepKey& key, const EntryPtr& old,
                             const std::vector<at::Tensor>& inputs, bool delivers) {
  const bool knows_state =
      old && old->state.has_value() && (old->recording || step_host.holds(old->state));
  const RecordedStep* older = old && old->recording ? &old->recording->step : nullptr;
  const auto marks =
      older != nullptr ? older->read_only_marks() : decltype(older->read_only_marks())();
  Attempt attempt = record_step(step_host, graph_options_, inputs, delivers,
                                knows_state ? old->state : std::any());
  const auto is_accounted_for = [](const auto& before, const auto& after) {
    return before.first != after.first || before.second == after.second;
  };
  if (attempt.step && older != nullptr && !older->is_stale() &&
      !std::ranges::equal(marks, older->read_only_marks(), is_accounted_for)) {
    attempt.step.reset();
    attempt.graph_break = {kWritesThroughPointer};
  }
  if (!old) ++new_since_replay_;
  const EntryPtr made = judge(step_host, key, old, attempt);
  replace(old, made);
  if (!delivers) return {};
  host.wait([&] { attempt.result.deliver(); });
  at::Tensor cost = publish(std::move(attempt.result));
  say_once(step_host, made);
  return cost;
}

void StepCache::note_miss(StepHost& step_host, const EntryPtr& entry, const std::string& error) {
  std::string reason = "its replay failed: " + error;
  if (error.empty()) {
    entry->recording->misses += 2;
    if (entry->recording->misses < kMostMisses) return;
    // The parameters may have drifted to where another path is the usual one.
    if (dropped_for_misses_++ < kMostDropped) return replace(entry, nullptr);
    reason = entry->recording->step.loop_ends().empty()
                 ? "a choice that an estimator, a sampler or a backward pass makes from the values "
                   "differs from step to step"
                 : "what it does after any_sample differs from step to step; use any_sample to end "
                   "one loop, and do all of that loop's work under its mask";
  }
  const EntryPtr refused = refusal(entry->key, entry->standing, std::move(reason));
  replace(entry, refused);
  say_once(step_host, refused);
}

at::Tensor StepCache::run_refused(StepHost& step_host, const EntryPtr& entry,
                                  const std::vector<at::Tensor>& inputs) {
  say_once(step_host, entry);
  at::Tensor cost = publish(run_uncompiled(step_host, graph_options_, inputs, true));
  if (entry->state.has_value() && !step_host.holds(entry->state)) {
    // The step changes that state itself, so a change says nothing about the reason.
    const auto general = std::make_shared<Entry>(entry->key, entry->standing);
    general->wait = entry->wait.load();
    replace(entry, general);
  }
  return cost;
}

void StepCache::prepare(StepHost& step_host, const Entry& entry) {
  RecordedStep& step = entry.recording->step;
  if (step.executable() == nullptr) step.prepare(step_host, entry.state, fuse_);
}

// A device's graph is captured in the first run, so the back end is known only after one.
void StepCache::note_backend(Replayable& recording) {
  const Executable& executable = *recording.step.executable();
  const auto now = std::tie(executable.backend, executable.why_unfused);
  if (now == std::tie(recording.backend.first, recording.backend.second)) return;
  const std::lock_guard lock(mutex_);
  recording.backend = {executable.backend, executable.why_unfused};
}

std::pair<StepResult, std::optional<Verdict>> StepCache::run_both_ways(
    StepHost& step_host, const Entry& entry, const std::vector<at::Tensor>& inputs,
    double tolerance) {
  RecordedStep& step = entry.recording->step;
  prepare(step_host, entry);
  std::optional<StepOutcome> rehearsed;
  host.wait([&] {
    try {
      rehearsed = step.rehearse(inputs);
    } catch (const GuardFailed&) {
      rehearsed.reset();
    }
  });
  note_backend(*entry.recording);
  StepResult result = run_uncompiled(step_host, graph_options_, inputs, false);
  if (!rehearsed) return {std::move(result), std::nullopt};
  StepOutcome expected = step.outcome_of(inputs, std::move(result));
  Verdict verdict = compare_steps(*rehearsed, expected, tolerance);
  const auto same = [](const at::Tensor& a, const at::Tensor& b) { return a.equal(b); };
  step.loop_ends().learn(compare_steps(*rehearsed, expected, kLoopTolerance).agree &&
                         std::ranges::equal(rehearsed->noise, expected.noise, same) &&
                         step_host.same_form(rehearsed->result.report, expected.result.report));
  return {std::move(expected.result), std::move(verdict)};
}

at::Tensor StepCache::replay(StepHost& step_host, const EntryPtr& entry,
                             const std::vector<at::Tensor>& inputs) {
  Replayable& recording = *entry->recording;
  prepare(step_host, *entry);
  count_step();
  step_host.before_replay(entry->state);
  StepResult result;
  std::string error;
  host.wait([&] {
    try {
      result = recording.step.replay(inputs, /*may_defer_checks=*/graph_options_.strict != true);
    } catch (const GuardFailed&) {
      return;
    } catch (const std::exception& failure) {
      if (host.is_interrupt(failure)) throw;
      error = failure.what();
      error.resize(std::min(error.size(), error.find('\n')));
      return;
    }
    result.deliver();
  });
  note_backend(recording);
  set_last(entry);
  if (result.cost.defined()) {
    recording.misses = std::max(0, recording.misses - 1);
    entry->replays.fetch_add(1, std::memory_order_relaxed);
    new_since_replay_.store(0, std::memory_order_relaxed);
    calls_while_thrashing_.store(0, std::memory_order_relaxed);
    return publish(std::move(result));
  }

  // See Note [Guards]. If the fault is the model's, each of these throws.
  step_host.after_failure(entry->state);
  const LoopEnds::Stop stop = recording.step.loop_ends().stop();
  if (stop == LoopEnds::Stop::kLonger) {
    at::Tensor cost = record(step_host, entry->key, entry, inputs, true);
    if (const EntryPtr kept = last(); kept->recording == entry->recording)
      note_miss(step_host, kept, "");
    return cost;
  }
  if (stop == LoopEnds::Stop::kUntested) {
    auto [uncompiled, verdict] = run_both_ways(step_host, *entry, inputs, kLoopTolerance);
    result = std::move(uncompiled);
    host.wait([&] { result.deliver(); });
    at::Tensor cost = publish(std::move(result));
    if (!verdict) note_miss(step_host, entry, "");
    return cost;
  }
  at::Tensor cost = publish(run_uncompiled(step_host, graph_options_, inputs, true));
  note_miss(step_host, entry, error);
  return cost;
}

at::Tensor StepCache::run(StepHost& step_host, const std::vector<at::Tensor>& inputs) {
  if (std::string reason = reason_not_to_compile(inputs); !reason.empty())
    return run_refused(step_host, refusal({}, {}, std::move(reason)), inputs);
  const StepKey key = key_of(inputs);
  const Claim claim = find(step_host, key);
  const EntryPtr& entry = claim.entry;
  if (!entry) {
    const EntryPtr refused = thrashing(step_host, key);
    return refused ? run_refused(step_host, refused, inputs)
                   : record(step_host, key, nullptr, inputs, true);
  }
  if (entry->recording && entry->recording->step.writes_shared_memory(inputs))
    return run_refused(step_host, refusal({}, {}, kSharesMemory), inputs);
  if (entry->wait <= 0) return record(step_host, key, entry, inputs, true);
  entry->wait.fetch_sub(1, std::memory_order_relaxed);
  return entry->recording ? replay(step_host, entry, inputs)
                          : run_refused(step_host, entry, inputs);
}

Verdict StepCache::verify(StepHost& step_host, const std::vector<at::Tensor>& inputs,
                          double tolerance) {
  not_negative("verify", "tolerance", tolerance);
  const auto unchecked = [](const std::string& reason) {
    return Verdict{.agree = false, .message = "the step runs uncompiled, because " + reason};
  };
  if (const std::string reason = reason_not_to_compile(inputs); !reason.empty())
    return unchecked(reason);
  const StepKey key = key_of(inputs);
  while (true) {
    const Claim claim = find(step_host, key);
    const EntryPtr entry = claim.entry ? claim.entry : thrashing(step_host, key);
    if (entry && !entry->recording && entry->wait > 0) return unchecked(entry->standing.reason);
    if (!entry || !entry->is_confirmed()) {
      record(step_host, key, entry, copies_of(inputs), false);
      continue;
    }
    set_last(entry);
    if (entry->recording->step.writes_shared_memory(inputs)) return unchecked(kSharesMemory);
    if (auto verdict = run_both_ways(step_host, *entry, copies_of(inputs), tolerance).second)
      return std::move(*verdict);
    note_miss(step_host, entry, "");
  }
}

void StepCache::save(StepHost& step_host, const std::filesystem::path& path,
                     const StepNames& names) const {
  const EntryPtr entry = last();
  TORCH_CHECK(!entry || entry->standing.reason.empty(), "save: the step runs uncompiled, because ",
              entry->standing.reason);
  TORCH_CHECK(entry && entry->is_confirmed(),
              "save: no two recordings of the step have agreed yet; call it until it is replayed, "
              "or call verify");
  const RecordedStep& step = entry->recording->step;
  TORCH_CHECK(!step.is_stale() && step_host.holds(entry->state),
              "save: the model has changed since the last call; call the step, or verify, again");
  save_step(path, step.contents(), names, graph_options_.generator);
}

std::optional<Program> StepCache::program() const {
  const EntryPtr entry = last();
  if (!entry || !entry->recording || !entry->standing.reason.empty()) return std::nullopt;
  return entry->recording->step.contents().program;
}

std::pair<std::string, std::string> StepCache::backend() const {
  const std::lock_guard lock(mutex_);
  return last_ && last_->recording ? last_->recording->backend : decltype(backend())();
}

std::string StepCache::why_uncompiled() const {
  const EntryPtr entry = last();
  return entry ? entry->standing.reason : "";
}

std::vector<std::any> StepCache::states() const {
  std::vector<std::any> states = {last_call().first};
  for (const auto all = entries(); const EntryPtr& entry : *all) states.push_back(entry->state);
  return states;
}

std::pair<std::any, std::shared_ptr<const StepProgram>> StepCache::last_call() const {
  const EntryPtr entry = last();
  if (!entry || !entry->recording) return {entry ? entry->state : std::any(), nullptr};
  return {entry->state, {entry->recording, &entry->recording->step.contents()}};
}

}  // namespace aleator::internal
