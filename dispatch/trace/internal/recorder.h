#pragma once

#include <c10/core/StorageImpl.h>

#include <atomic>
#include <memory_resource>
#include <mutex>

#include "aleator/dispatch/trace/internal/signature.h"
#include "aleator/dispatch/trace/internal/weak_map.h"
#include "aleator/dispatch/trace/trace_options.h"

namespace aleator::internal {

// The record that a trace's threads share.
class Recorder {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Recorder(TraceOptions options);

  const TraceOptions& options() const { return options_; }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }
  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  // The calling thread's number.
  int32_t enrol();

  // Notes the arguments, before the call can change them, and starts the clock.
  void open(TracedCall& call, const Labelled& arguments, c10::intrusive_ptr<ScopeNode> scope);
  // `made` is null unless it was an operator that returned. Any `copy` gets the finished call, kept
  // or not.
  void close(TracedCall&& call, const Labelled& results, const Call* made, TracedCall* copy);

  const TracedCalls& calls() const { return calls_; }
  const int64_t& dropped() const { return dropped_; }
  // What `show` makes of the calls, while no thread adds to them.
  auto view(const auto& show) const {
    const std::lock_guard lock(mutex_);
    return show(calls_);
  }

 private:
  using Tensors = c10::SmallVector<const at::Tensor*, 8>;

  c10::intrusive_ptr<Signature> note(TracedCall& call, const Labelled& values, Tensors& tensors);
  void keep_copies(TracedCall& call, const Tensors& tensors) const;
  bool wants(const TracedCall& call) const;

  const TraceOptions options_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<bool> stopped_ = false;

  // No tensor is freed and no user code runs under this lock: either may wait for Python's lock.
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

}  // namespace aleator::internal
