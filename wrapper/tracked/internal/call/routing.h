// The calls that make and use Note [Deferred selections].
#pragma once

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// Serves `table[z]`, if it is large enough to be worth deferring.
std::optional<Values> defer_selection(const PlatedCall& call);

// Serves a transpose of a deferred selection, or a matrix product with one.
std::optional<Values> run_on_selection(const PlatedCall& call);

}  // namespace aleator::internal
