// torch's samplers, made safe at the ends of their ranges. Each draws once for each element of its
// first argument.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator::internal {

// Gamma(concentration, 1), and its logarithm, which cannot underflow. Both are in the widest dtype,
// and differentiable once. The first needs `gamma_is_safe`.
bool gamma_is_safe(const at::Tensor& concentration);
at::Tensor gamma_draw(const at::Tensor& concentration, const OptionalGenerator& generator);
at::Tensor log_gamma_draw(const at::Tensor& concentration, const OptionalGenerator& generator);

at::Tensor poisson_draw(const at::Tensor& rate, const OptionalGenerator& generator);
// `q` is 1 - p, with its own precision.
at::Tensor binomial_draw(const at::Tensor& trials, const at::Tensor& p, const at::Tensor& q,
                         const OptionalGenerator& generator);

}  // namespace aleator::internal
