// Finds the operators that ran once for each sample, which is right but slow.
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

// Counts the operators that loop over samples on its own thread, for as long as it lives.
//
//   LoopLog log;
//   model(x);
//   for (const auto& [name, calls] : log.calls()) std::cout << name << ": " << calls << "\n";
class [[nodiscard]] LoopLog {
 public:
  // The settings of a log.
  struct Options {
    // Whether an operator throws instead of looping.
    bool forbid = false;
  };

  // Starts counting.
  LoopLog() : LoopLog(Options()) {}
  // Starts counting, with these `options`.
  explicit LoopLog(Options options);
  ~LoopLog();
  LoopLog(const LoopLog&) = delete;
  LoopLog& operator=(const LoopLog&) = delete;

  // Returns, for each operator's name, the number of its calls that looped.
  const std::map<std::string, int64_t>& calls() const { return calls_; }

 private:
  friend void internal::note_loop(const std::string& operation);
  Options options_;
  mutable std::map<std::string, int64_t> calls_;
};

}  // namespace aleator
