// What a recording is valid for, beside the state that its host watches.
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal {

// The inputs' shapes, layouts and kinds, and those of torch's settings that choose among operators.
using StepKey = c10::SmallVector<int64_t, 32>;
StepKey key_of(const std::vector<at::Tensor>& inputs);

// Empty if nothing about this call stands in the way of a replay.
std::string reason_not_to_compile(const std::vector<at::Tensor>& inputs);

}  // namespace aleator::internal
