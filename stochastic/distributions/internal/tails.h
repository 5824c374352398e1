// Logarithms of probabilities that lie too near 0 or 1 for a float to hold them.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator::internal {

inline Tail opposite(Tail tail) { return tail == Tail::kLower ? Tail::kUpper : Tail::kLower; }

// Of a variable whose survival function is exp(-hazard), from that hazard or from its logarithm.
at::Tensor tail_of_hazard(const at::Tensor& hazard, Tail tail);
at::Tensor tail_of_log_hazard(const at::Tensor& log_hazard, Tail tail);
// The logarithm of `p`, given `rest` = 1 - p, of which the smaller is precise.
at::Tensor log_of_either(const at::Tensor& p, const at::Tensor& rest);
// Of a Gamma with the rate 1. It has no derivative by the concentration.
at::Tensor log_gamma_tail(const at::Tensor& concentration, const at::Tensor& x, Tail tail);

// The share of a Gamma distribution of this concentration and the rate 1 in one tail of x. Either
// may be a scalar on the CPU, which CUDA's `igamma` would assert on.
at::Tensor gamma_tail(const at::Tensor& concentration, const at::Tensor& x, Tail tail);

}  // namespace aleator::internal
