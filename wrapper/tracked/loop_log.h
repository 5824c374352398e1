// Finding the operators that ran once for each sample, which is right but slow.
//
//   LoopLog log;
//   model(x);
//   for (const auto& [name, calls] : log.calls()) std::cout << name << ": " << calls << "\n";
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace aleator {

class LoopLog;
namespace internal {
// Tells this thread's logs; throws if one forbids the loop.
void note_loop(const std::string& operation);
}  // namespace internal

// Watches its own thread for as long as it lives.
class [[nodiscard]] LoopLog {
 public:
  struct Options {
    // Throw instead of looping.
    bool forbid = false;
  };

  LoopLog() : LoopLog(Options()) {}
  explicit LoopLog(Options options);
  ~LoopLog();
  LoopLog(const LoopLog&) = delete;
  LoopLog& operator=(const LoopLog&) = delete;

  // From an operator's name to the number of its calls that looped.
  const std::map<std::string, int64_t>& calls() const { return calls_; }

 private:
  friend void internal::note_loop(const std::string& operation);
  Options options_;
  mutable std::map<std::string, int64_t> calls_;
};

}  // namespace aleator
