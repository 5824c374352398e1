// The log-probability of an observation, for the commonest families. See Note [Fast paths].
#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator::internal::cpu {

// `distribution.log_prob(value).sum()`. Undefined if it declines, as it does for an invalid value.
at::Tensor total_log_prob(const Distribution& distribution, const at::Tensor& value);

}  // namespace aleator::internal::cpu
