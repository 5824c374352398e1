// Which line of the user's made a call.
#pragma once

#include <string>

namespace aleator {
namespace internal {
struct CallStack;
}

// The innermost line on the stack that is neither torch's nor Aleator's. It is the size of a
// pointer, and quick to take, since the work of naming it waits until it is read.
class SourceLine {
 public:
  // Makes one that is unknown.
  SourceLine() = default;
  // Returns the line that this thread is at.
  static SourceLine here();

  // Returns it as "model.cc:12", or "" if it is unknown. In C++ it needs `addr2line` on the PATH,
  // from binutils. For code that was compiled without `-g`, it names the function instead.
  std::string text() const;

 private:
  internal::CallStack* stack_ = nullptr;
};

}  // namespace aleator
