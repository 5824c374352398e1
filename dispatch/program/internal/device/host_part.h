// A device graph holds only the device's kernels. So a program's work on the CPU, such as that on a
// distribution of plain numbers, is taken out and runs first.
#pragma once

#include "aleator/dispatch/program/internal/code.h"

namespace aleator::internal {

struct SplitCode {
  // A value that the host's part makes and the device's part uses.
  struct Crossing {
    int64_t slot;
    // If not, each run gives it the same values.
    bool varies;
  };

  // Its outputs are the whole program's that lie on the CPU, and then the crossings.
  Code host;
  // Its inputs are the whole program's, and then the crossings. Its outputs are the rest.
  Code device;
  std::vector<Crossing> crossings;
};

// No call of `code` may read the device.
SplitCode split_host_part(const Code& code);

}  // namespace aleator::internal
