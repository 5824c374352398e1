// The settings of a `Trace`.
#pragma once

#include <functional>

#include "aleator/dispatch/trace/traced_call.h"

namespace aleator {

// What a trace keeps.
struct TraceOptions {
  // Shell patterns for names, such as `aten::conv*`. If there are any, a call must match one.
  std::vector<std::string> only;
  // Shell patterns for the names of calls to leave out.
  std::vector<std::string> skip;
  // Says whether to keep a call that has passed `only` and `skip`. It may be null.
  std::function<bool(const TracedCall&)> filter;
  // Keeps only this many of the newest calls; `dropped` counts the others.
  std::optional<int64_t> capacity;
  // Whether to record backward passes too, which then run on the thread that starts them.
  bool backward = false;
  // Whether to keep a copy of every tensor of every call, as its `TracedTensor::value`. Otherwise
  // a trace keeps no tensor alive.
  bool keep_tensors = false;
  // Whether to note the user's line of each call, which is most of what a trace costs.
  bool lines = true;
};

}  // namespace aleator
