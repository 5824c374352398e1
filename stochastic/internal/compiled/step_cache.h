// The recordings of one model, and the choice between replaying, recording and running uncompiled.
//
// Note [Recording again]
// No guard sees the clock, a file or a C++ variable, and one recording cannot tell what a step does
// every time from what it does once. So a recording is replayed only after the next call has
// recorded the same program and has changed no watched state, and later calls record again at
// growing intervals. A reason to run uncompiled is tested again in the same way.
#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "aleator/stochastic/compile.h"
#include "aleator/stochastic/internal/compiled/recorded_step.h"
#include "aleator/stochastic/internal/compiled/step_key.h"

namespace aleator::internal {

// The functions of a `CompiledStep`.
class StepCache {
 public:
  explicit StepCache(CompileOptions options);

  at::Tensor run(StepHost& step_host, const std::vector<at::Tensor>& inputs);
  Verdict verify(StepHost& step_host, const std::vector<at::Tensor>& inputs, double tolerance);
  // Throws unless the last call had a recording that could be replayed now.
  void save(StepHost& step_host, const std::filesystem::path& path, const StepNames& names) const;

  std::optional<Program> program() const;
  std::string why_uncompiled() const;
  // The back end, and why it is not the fused one.
  std::pair<std::string, std::string> backend() const;
  // Of the last call of `run` that ended.
  StepReport report() const;
  // Its costs. Those of a step that failed a check can look sound, so the checks are read first.
  std::map<std::string, at::Tensor> costs() const;
  int64_t recordings() const { return recordings_; }
  // The watched states that it keeps.
  std::vector<std::any> states() const;
  // The last call's state, and its recording; each may be empty.
  std::pair<std::any, std::shared_ptr<const StepProgram>> last_call() const;

 private:
  struct Replayable;
  struct Standing;
  struct Entry;
  using EntryPtr = std::shared_ptr<Entry>;
  using Entries = std::vector<EntryPtr>;
  class Claim;

  std::shared_ptr<const Entries> entries() const;
  EntryPtr last() const;
  // Either may be null. `made` becomes the last entry.
  void replace(const EntryPtr& old, const EntryPtr& made);
  void set_last(EntryPtr entry);
  at::Tensor publish(StepResult result);
  void say_once(StepHost& step_host, const EntryPtr& refusal);
  static EntryPtr refusal(const StepKey& key, const Standing& standing, std::string reason);

  Claim find(StepHost& step_host, const StepKey& key);
  // A refusal if too many recordings in a row were never replayed; or null.
  EntryPtr thrashing(StepHost& step_host, const StepKey& key);
  at::Tensor run_refused(StepHost& step_host, const EntryPtr& entry,
                         const std::vector<at::Tensor>& inputs);
  at::Tensor record(StepHost& step_host, const StepKey& key, const EntryPtr& old,
                    const std::vector<at::Tensor>& inputs, bool delivers);
  EntryPtr judge(StepHost& step_host, const StepKey& key, const EntryPtr& old, Attempt& attempt);
  void prepare(StepHost& step_host, const Entry& entry);
  void note_backend(Replayable& recording);
  at::Tensor replay(StepHost& step_host, const EntryPtr& entry,
                    const std::vector<at::Tensor>& inputs);
  // Runs a step uncompiled without delivering, and compares a rehearsal of it. The verdict is empty
  // if that could not go as recorded.
  std::pair<StepResult, std::optional<Verdict>> run_both_ways(StepHost& step_host,
                                                              const Entry& entry,
                                                              const std::vector<at::Tensor>& inputs,
                                                              double tolerance);
  void note_miss(StepHost& step_host, const EntryPtr& entry, const std::string& error);

  Graph::Options graph_options_;
  std::optional<bool> fuse_;
  int64_t max_recordings_;
  std::atomic<int64_t> recordings_ = 0;
  std::atomic<int64_t> new_since_replay_ = 0;
  std::atomic<int64_t> calls_while_thrashing_ = 0;
  std::atomic<int64_t> dropped_for_misses_ = 0;
  std::atomic<uint64_t> clock_ = 0;
  // No entry is freed under it, since that may wait for Python's lock.
  mutable std::mutex mutex_;
  std::shared_ptr<const Entries> entries_ = std::make_shared<Entries>();
  EntryPtr last_;
  StepReport report_;
  std::set<std::string> said_;
};

}  // namespace aleator::internal
