// The kernel of a Binomial's draws, which by operators take several times as long as the random
// numbers do. See Note [Fast paths].
#pragma once

#include "aleator/stochastic/internal/cpu/draws.h"

namespace aleator::internal::cpu {

// As `sample_with_log_prob`. Unless it is `scored`, the log-probability is undefined.
std::optional<Drawn> draw_counts(const Distribution& binomial, const PlateSet& plates,
                                 const OptionalGenerator& generator, bool scored);

}  // namespace aleator::internal::cpu
