// Bernoulli and categorical draws with their log-probability, in one loop. See Note [Short cuts].
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal {

// One draw for each index of `plates`, which include the parameters', and the log-probability of
// all of it. Both are stacked. Nullopt if it declines.
std::optional<std::pair<at::Tensor, at::Tensor>> fused_draw(const Distribution& distribution,
                                                            const PlateSet& plates,
                                                            const OptionalGenerator& generator);

}  // namespace aleator::internal
