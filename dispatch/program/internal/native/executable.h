// Runs a recorded step with none of the cost of dispatch or autograd: small work as a flat list of
// loops over memory that was planned once, and the rest as calls of libtorch's kernels.
#pragma once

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

// The program is one of Note [Recorded memory], and reads and writes these inputs where they lie.
std::unique_ptr<Executable> make_native(const Program& program,
                                        const std::vector<at::Tensor>& inputs);

}  // namespace aleator::internal
