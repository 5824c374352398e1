// A second opinion on libtorch: the core operators, as plain loops over doubles.
//
// It takes real tensors on the CPU, computes each call in float64, and rounds the result to the
// dtype that torch gives. Tensors are only its containers: no kernel of torch's touches a value. It
// is slow, has no gradients, and throws for any other operator. docs/programs.md lists them.
#pragma once

#include "aleator/dispatch/program/backend.h"

namespace aleator {

class Float64Backend : public Backend {
 public:
  Values run(const Call& call) const override;
};

}  // namespace aleator
