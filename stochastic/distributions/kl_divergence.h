// KL(p || q) in closed form, with one value for each element of the broadcast batch shapes.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator {

// Throws for a pair of families with no known formula.
at::Tensor kl_divergence(const Distribution& p, const Distribution& q);

}  // namespace aleator
