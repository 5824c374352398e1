// Runs a recorded step with none of the cost of dispatch or autograd: small work as a flat list of
// loops over memory that was planned once, and the rest as calls of libtorch's kernels.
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
};

// What an executable runs amid. It must outlive the executable.
struct Surroundings {
  // Where the program's inputs lie. It reads and writes them there.
  std::vector<at::Tensor> inputs;
  // It has begun whenever the executable runs.
  Noise* noise = nullptr;
  // Told each value that a `kLoopTest` reads, in place of a guard.
  std::function<void(bool)> on_loop_test;
};

// The program is one of Note [Recorded memory]. Unless it `uses_loops`, every call is libtorch's,
// which checks its shapes.
std::unique_ptr<Executable> make_native(const Program& program, const Surroundings& surroundings,
                                        bool uses_loops = true);

}  // namespace aleator::internal
