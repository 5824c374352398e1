// What a lookup in a table needs beside its batching rule.
#pragma once

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// A table without a draw that is as long as a plate of samples may be their unwrapped values, of
// which an index can pick any. This is the dependence on those.
Dependence on_unwrapped_samples(const PlatedCall& call);

// The gradient of a shared table adds up one sample at a time, which stalls in half precision.
// These are the arguments with such a table in float32; or nullopt.
std::optional<Values> with_wide_table(const PlatedCall& call);

}  // namespace aleator::internal
