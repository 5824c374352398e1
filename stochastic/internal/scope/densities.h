// The distributions of torch's samplers.
#pragma once

#include "aleator/dispatch/call.h"
#include "aleator/stochastic/distributions/distribution.h"

namespace aleator::internal {

// For a call that has `sampler_parameters`. Its `log_prob` takes the call's result, and a whole
// draw's log-probability is the sum of that.
AnyDistribution distribution_of(const Call& call);

}  // namespace aleator::internal
