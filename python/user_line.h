#pragma once

#include <optional>
#include <string>

namespace aleator::python {

// `Host::user_line`, from this thread's Python frames.
std::optional<std::string> user_line();
// `Host::calling_line`.
std::string calling_line();

// While a handler that is written in Python runs, the line that made its call is the user's.
class [[nodiscard]] InHandler {
 public:
  InHandler();
  ~InHandler();
  InHandler(const InHandler&) = delete;
  InHandler& operator=(const InHandler&) = delete;

 private:
  bool is_outermost_;
};

}  // namespace aleator::python
