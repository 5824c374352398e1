// Consecutive nests, as a function that knows nothing of any one place in the schedule.
#pragma once

#include "aleator/dispatch/program/internal/fusion/nests.h"

namespace aleator::internal {

struct Variable {
  enum class Home : uint8_t { kRegister, kStack, kArgument, kLiteral };

  Home home;
  at::ScalarType dtype;
  // The bytes that it takes on the stack, its place among the arguments, or a literal's bits.
  int64_t number = 0;
};

// In its tasks, an array's `buffer` is the number of a variable.
struct FusedKernel {
  std::vector<Nest> nests;
  std::vector<Variable> variables;
};

// A kernel, and a task of the kind `kFused` with its arguments.
struct Launch {
  // `readers` counts each buffer's uses as an operand or an output, in the whole schedule.
  Launch(c10::ArrayRef<Nest> nests, const std::vector<Buffer>& buffers,
         const std::vector<int>& readers);

  // Equal for two launches just if their kernels are.
  std::vector<int64_t> signature() const;

  FusedKernel kernel;
  Task task;
};

}  // namespace aleator::internal
