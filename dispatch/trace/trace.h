// A scope that records every call on its thread as the user made it.
//
//   Trace trace;
//   at::Tensor y = model(x);
//   trace.stop();
//   std::cout << trace.listing();
//
// It never changes a result or the random stream. It is for looking at: to run calls again, see
// `capture`.
#pragma once

#include <functional>
#include <memory>

#include "aleator/dispatch/trace/traced_call.h"

namespace aleator {
namespace internal {
class ThreadRecorder;
struct Unjoined {};
}  // namespace internal

class Trace {
  // First, because the public references refer into it.
  std::shared_ptr<internal::Recorder> recorder_;

 public:
  struct Options {
    // Shell patterns for names, as "aten::conv*". A call is kept if it matches one of `only` (or
    // that is empty) and none of `skip`, and then passes `filter`.
    std::vector<std::string> only;
    std::vector<std::string> skip;
    std::function<bool(const TracedCall&)> filter;
    // Keeps only this many of the newest calls.
    std::optional<int64_t> capacity;
    // Records backward passes too, and makes them run on the thread that starts them.
    bool backward = false;
    // Keeps a copy of every tensor of every call.
    bool keep_tensors = false;
  };

  // Records another thread's calls too, for as long as it lives there.
  class [[nodiscard]] Join {
   public:
    explicit Join(const Trace& trace);
    ~Join();
    Join(const Join&) = delete;
    Join& operator=(const Join&) = delete;

   private:
    std::unique_ptr<internal::ThreadRecorder> thread_;
  };

  Trace() : Trace(Options()) {}
  explicit Trace(Options options);
  // For language bindings: records only under a Join.
  Trace(Options options, internal::Unjoined unjoined);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  // Ends recording on every thread, from any thread. The trace must still be destroyed on its own.
  void stop();

  // While other threads are recording, read these two only after `stop`, or use `snapshot`.
  const TracedCalls& calls;
  // How many calls `capacity` has pushed out.
  const int64_t& dropped;
  TracedCalls snapshot() const;

  // A line for each call, under its scopes.
  std::string listing() const;
  // The count and time of each operator, slowest first.
  std::string table() const;
  // Chrome's trace format, which Perfetto opens.
  std::string chrome_json() const;
  // The calls and their data flow, for Graphviz.
  std::string dot() const;

 private:
  std::unique_ptr<internal::ThreadRecorder> thread_;
};

}  // namespace aleator
