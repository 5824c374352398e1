// Makes random operators give every lane the main path's noise. See Note [Lanes].
#pragma once

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// For a call with lanes. `run` runs it with independent noise. A sampler whose parameters are
// tensors shares its result with the lanes whose parameters are the main path's. Other lanes keep
// noise of their own, as under any other random operator: that adds variance, and no bias.
Values run_sharing_noise(const PlatedCall& call, c10::function_ref<Values()> run);

}  // namespace aleator::internal
