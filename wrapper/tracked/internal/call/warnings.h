// Calls that do what they do on one sample, but seldom what the user meant.
#pragma once

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// The warning for the call, if it deserves one.
std::optional<std::string> warning_for(const PlatedCall& call);

// Whether it is a sampler, whose result lacks the derivative that a parameter needs.
bool loses_derivative(const PlatedCall& call);

}  // namespace aleator::internal
