#include "aleator/wrapper/tracked/loop_log.h"

#include <c10/util/Exception.h>

#include <vector>

namespace aleator {
namespace {

thread_local std::vector<const LoopLog*> logs;

}  // namespace

LoopLog::LoopLog(Options options) : options_(options) { logs.push_back(this); }

LoopLog::~LoopLog() { std::erase(logs, this); }

void internal::note_loop(const std::string& operation) {
  for (const LoopLog* log : logs) {
    TORCH_CHECK(
        !log->options_.forbid, operation, ": would run once for each sample, which a ",
        "LoopLog forbids; use another operator, or run it on all samples with deterministic");
  }
  for (const LoopLog* log : logs) ++log->calls_[operation];
}

}  // namespace aleator
