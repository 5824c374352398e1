// Operators that change their arguments: in-place and `out=` forms.
#pragma once

#include "aleator/wrapper/tracked/plated_call.h"

namespace aleator::internal {

// `targets` is `call.targets()`. Either all are written, or it throws before any is.
Values run_write(const PlatedCall& call, const std::vector<at::Tensor>& targets);

}  // namespace aleator::internal
