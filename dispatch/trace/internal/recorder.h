// What is behind a Trace: the record that its threads share, and a mode for each thread.
#pragma once

#include <c10/core/StorageImpl.h>

#include <atomic>
#include <memory_resource>
#include <mutex>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/trace/internal/signature.h"
#include "aleator/dispatch/trace/internal/views.h"
#include "aleator/dispatch/trace/internal/weak_map.h"
#include "aleator/dispatch/trace/trace.h"

namespace aleator::internal {

class Recorder {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Recorder(Trace::Options options);

  const Trace::Options& options() const { return options_; }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }
  void stop();
  // The calling thread's number.
  int32_t enrol();

  // Notes the arguments, before the call can change them, and starts the clock.
  void open(TracedCall& call, const Labelled& arguments, c10::intrusive_ptr<ScopeNode> scope);
  // `made` is null unless it was an operator that returned.
  void close(TracedCall&& call, const Labelled& results, const Call* made);

  const TracedCalls& calls() const { return calls_; }
  const int64_t& dropped() const { return dropped_; }
  TracedCalls snapshot() const;
  std::string view(View show) const;

 private:
  using Tensors = c10::SmallVector<const at::Tensor*, 8>;

  c10::intrusive_ptr<Signature> note(TracedCall& call, const Labelled& values, Tensors& tensors);
  void keep_copies(TracedCall& call, const Tensors& tensors) const;
  bool wants(const TracedCall& call) const;

  const Trace::Options options_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<bool> stopped_ = false;

  // No tensor is freed and no user code runs under it: either may wait for Python's lock.
  mutable std::mutex mutex_;
  // Small blocks that outlive the temporaries around them would slow every later malloc.
  std::pmr::unsynchronized_pool_resource pool_{{.max_blocks_per_chunk = 1024}};
  TracedCalls calls_{&pool_};
  int64_t dropped_ = 0;
  int64_t next_index_ = 0;
  int64_t next_id_ = 0;
  Signatures signatures_;
  WeakMap<c10::TensorImpl, int64_t> ids_;
  WeakMap<c10::StorageImpl, int64_t> writers_;
  std::vector<uint64_t> threads_;
};

class ThreadRecorder final : public FunctionObserver {
 public:
  explicit ThreadRecorder(std::shared_ptr<Recorder> recorder);

  Values handle(const Call& call) override;
  void begin(const FunctionCall& function) override;
  void end(c10::ArrayRef<c10::IValue> results, bool failed) override;

 private:
  bool records() const { return !repeated_ && !recorder_->stopped(); }
  bool in_backward() const;
  c10::intrusive_ptr<ScopeNode> backward_scope();

  std::shared_ptr<Recorder> recorder_;
  int32_t thread_;
  // A trace can start inside a backward pass, as in a hook.
  int first_graph_task_;
  int open_functions_ = 0;
  // Whether this thread was in the trace already.
  bool repeated_ = false;
  std::optional<TracedCall> function_;
  std::pair<const void*, uint64_t> node_{};
  c10::intrusive_ptr<ScopeNode> node_scope_;
  ModeScope scope_{*this};
};

}  // namespace aleator::internal
