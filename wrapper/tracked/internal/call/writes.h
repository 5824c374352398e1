// Operators that change their arguments: in-place and `out=` forms.
#pragma once

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// `targets` is `targets_of(call)`. Either all are written, or it throws before any is.
Values run_write(const PlatedCall& call, const std::vector<at::Tensor>& targets);

}  // namespace aleator::internal
