// Operators that treat each element on its own: line the plates up, and let torch broadcast.
#pragma once

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

bool is_pointwise(const PlatedCall& call);

// The aligned arguments, or nullopt where broadcasting them would differ from one sample's call.
std::optional<Values> pointwise_arguments(const PlatedCall& call);

std::optional<Values> run_pointwise(const PlatedCall& call);

}  // namespace aleator::internal
