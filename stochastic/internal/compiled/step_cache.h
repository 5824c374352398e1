// The recordings of one model, and the choice between replaying, recording and running uncompiled.
#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "aleator/stochastic/compile.h"
#include "aleator/stochastic/internal/compiled/step_host.h"

namespace aleator::internal {

// The functions of a `CompiledStep`.
class StepCache {
 public:
  explicit StepCache(CompileOptions options);

  at::Tensor run(StepHost& step_host, const std::vector<at::Tensor>& inputs);
  Verdict verify(StepHost& step_host, const std::vector<at::Tensor>& inputs, double tolerance);

  std::optional<Program> program() const;
  std::string why_uncompiled() const;
  // Of the last call of `run` that ended.
  StepReport report() const;
  int64_t recordings() const { return recordings_; }
  // The watched states of the recordings that it keeps.
  std::vector<std::any> states() const;

 private:
  // The inputs' shapes and kinds, and torch's settings.
  using Key = c10::SmallVector<int64_t, 24>;
  struct Entry;
  using Entries = std::vector<std::shared_ptr<Entry>>;
  class Claim;

  static Key key_of(const std::vector<at::Tensor>& inputs);
  std::shared_ptr<const Entries> entries() const;
  // Either may be null.
  void replace(const std::shared_ptr<Entry>& old, const std::shared_ptr<Entry>& made);
  void set_last(std::shared_ptr<Entry> entry);
  void set_report(StepReport report);
  void refuse(StepHost& step_host, const Key& key, const std::shared_ptr<Entry>& old,
              const std::string& reason);
  void say_once(StepHost& step_host, const std::shared_ptr<Entry>& refusal);

  Claim find(StepHost& step_host, const Key& key);
  at::Tensor record(StepHost& step_host, const Key& key, const std::shared_ptr<Entry>& trial,
                    const std::vector<at::Tensor>& inputs, bool delivers);
  void note_miss(StepHost& step_host, const std::shared_ptr<Entry>& entry,
                 const std::string& error);

  Graph::Options graph_options_;
  int64_t max_recordings_;
  std::atomic<int64_t> recordings_ = 0;
  std::atomic<int64_t> recordings_since_replay_ = 0;
  std::atomic<int64_t> dropped_for_misses_ = 0;
  std::atomic<uint64_t> clock_ = 0;
  // No entry is freed under it, since that may wait for Python's lock.
  mutable std::mutex mutex_;
  std::shared_ptr<const Entries> entries_ = std::make_shared<Entries>();
  std::shared_ptr<Entry> last_;
  StepReport report_;
  std::set<std::string> said_;
};

}  // namespace aleator::internal
