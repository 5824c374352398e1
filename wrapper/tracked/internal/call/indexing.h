// Indexing by a tracked 0-dim integer. torch turns a plain one into `select` before it dispatches
// anything; a tracked one arrives among the advanced indices, and must be made to act the same.
#pragma once

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// One sample reads such an index at once, so a later write to it must reach neither the result nor
// the backward pass. Returns the arguments with copies in its place, if the call has any.
std::optional<Values> with_scalars_copied(const Call& call);

// Serves `index` or `index_put_` by an equivalent call, if this one would differ from `select`.
std::optional<Values> run_as_select(const PlatedCall& call);

// Whether the call is `table[z]`, whose result would be a view for a plain `z`.
bool selects_view(const PlatedCall& call);

}  // namespace aleator::internal
