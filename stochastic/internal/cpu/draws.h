// The kernels of `Site::sample_with_log_prob`, for Bernoulli and categorical draws. They use random
// numbers just as the distributions' own samplers do. See Note [Fast paths].
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal::cpu {

// Physical tensors: a draw for each index of some plates, and the log-probability of all of it.
using Drawn = std::pair<at::Tensor, at::Tensor>;

// `plates` include the parameters'. Nullopt if it declines.
std::optional<Drawn> sample_with_log_prob(const Distribution& distribution, const PlateSet& plates,
                                          const OptionalGenerator& generator);

}  // namespace aleator::internal::cpu
