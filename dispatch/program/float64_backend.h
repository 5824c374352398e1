// A second opinion on libtorch.
#pragma once

#include "aleator/dispatch/program/backend.h"

namespace aleator {

// A back end that has the core operators as plain loops over doubles; docs/programs.md lists them.
// It computes each call in float64, and rounds the result to the dtype that torch gives. Tensors
// are only its containers: no kernel of torch's touches a value. It is slow.
//
// A call throws for any other operator, for a tensor that is not plain, real and on the CPU, and if
// it would lose a gradient.
class Float64Backend : public Backend {
 public:
  Values run(const Call& call) const override;
};

}  // namespace aleator
