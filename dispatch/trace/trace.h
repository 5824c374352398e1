// Records calls, to look at them.
#pragma once

#include <memory>

#include "aleator/dispatch/trace/trace_options.h"
#include "aleator/dispatch/trace/traced_call.h"

namespace aleator {
namespace internal {
class ThreadRecorder;
struct Unjoined {};
}  // namespace internal

// Records every call on its thread as the user made it, from its construction until `stop` or its
// end. So it shows `aten::linear` and not its decomposition, on plain and tracked tensors alike.
// Each of Aleator's own functions is one call, without the operators inside it.
//
//   Trace trace;
//   at::Tensor y = model(x);
//   trace.stop();
//   std::cout << trace.listing();
//
// It never changes a result or the random stream. To run calls again, see `capture`.
class Trace {
  // First, because the public references refer into it.
  std::shared_ptr<internal::Recorder> recorder_;

 public:
  // What a trace keeps.
  using Options = TraceOptions;

  // Adds another thread's calls to a trace, for as long as it lives on that thread.
  class [[nodiscard]] Join {
   public:
    // Starts recording this thread's calls in `trace`.
    explicit Join(const Trace& trace);
    ~Join();
    Join(const Join&) = delete;
    Join& operator=(const Join&) = delete;

   private:
    std::unique_ptr<internal::ThreadRecorder> thread_;
  };

  // Starts recording every call on this thread.
  Trace() : Trace(Options()) {}
  // Starts recording with these `options`. Throws if `capacity` is less than 1.
  explicit Trace(Options options);
  // For language bindings: records only under a Join.
  Trace(Options options, internal::Unjoined unjoined);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  // Ends recording on every thread, from any thread. The trace must still be destroyed on its own.
  void stop();

  // The calls that were kept, in the order that they returned. While other threads are recording,
  // use `snapshot` instead.
  const TracedCalls& calls;
  // How many calls `capacity` has pushed out. If other threads record, read it only after `stop`.
  const int64_t& dropped;
  // Returns a copy of `calls`, which is safe while other threads are recording.
  TracedCalls snapshot() const;

  // Returns a line for each call, under its scopes. A tensor from elsewhere is introduced as
  // `given`.
  std::string listing() const;
  // Returns the count, time, FLOPs, bytes and peak memory of each operator, slowest first, and then
  // of each module, with those inside it. The time of `Graph::backward` includes the backward pass.
  // So do its FLOPs and bytes, unless the trace records the calls of that pass too.
  std::string table() const;
  // Returns a timeline in Chrome's trace format, which Perfetto opens.
  std::string chrome_json() const;
  // Returns the calls and their data flow, for Graphviz. A dashed arrow is a write through an
  // alias.
  std::string dot() const;

 private:
  std::unique_ptr<internal::ThreadRecorder> thread_;
};

}  // namespace aleator
