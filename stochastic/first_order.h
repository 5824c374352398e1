// Note [Short cuts]
// Small tensors cost the same for each operator, whatever it does, and a surrogate is made of many.
// So on the CPU, two things are done in plain loops: the commonest draws with their
// log-probability, and the credits, when only first derivatives are wanted. Whatever they decline
// takes the general path, which is also their oracle in the tests. Whether a mode is on never
// decides between them.
#pragma once

#include "aleator/stochastic/records.h"

namespace aleator::internal {

// Back-propagates from the costs and log-probabilities themselves, each with the gradient that the
// surrogate would give it, and returns the surrogate's value. Undefined if it declines.
at::Tensor backward_first_order(const std::vector<DrawRecord>& draws,
                                const std::vector<CostRecord>& costs);

}  // namespace aleator::internal
