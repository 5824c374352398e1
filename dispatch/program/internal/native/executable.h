// Runs a recorded step with none of the cost of dispatch or autograd: as a flat list of generated
// kernels, loops and calls of libtorch's kernels, over memory that was planned once.
#pragma once

#include "aleator/dispatch/program/internal/native/noise.h"
#include "aleator/dispatch/program/program.h"

namespace aleator::internal {

// For one thread at a time.
class Executable {
 public:
  virtual ~Executable() = default;
  // Returns the outputs, each in memory of its own. Throws if a guard or a call fails, perhaps
  // after some writes to the inputs.
  virtual std::vector<at::Tensor> run() = 0;

  // As `CompiledStep::backend` and `CompiledStep::why_unfused`.
  std::string backend;
  std::string why_unfused;
};

// What an executable runs amid. It must outlive the executable.
struct Surroundings {
  // Where the program's inputs lie. It reads and writes them there.
  std::vector<at::Tensor> inputs;
  // It has begun whenever the executable runs.
  Noise* noise = nullptr;
  // Told each value that a `kLoopTest` reads, in place of a guard. Returns whether the rest of the
  // loop may be skipped: Note [Idle rounds].
  std::function<bool(bool)> on_loop_test;
};

// In both, the program is one of Note [Recorded memory]. `fuse` is as in `CompileOptions`.
std::unique_ptr<Executable> make_native(const Program& program, const Surroundings& surroundings,
                                        std::optional<bool> fuse);
// Every call is libtorch's, which checks its shapes.
std::unique_ptr<Executable> make_checked(const Program& program, const Surroundings& surroundings);

}  // namespace aleator::internal
