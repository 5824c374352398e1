// Note [Ancestry]
// A search that keeps a few candidates, or a plate of lanes, changes at each step what index i
// stands for. So each step
// has a plate of its own, whose index i continues index `parents[i]` of the step before. Such
// plates form an *ancestry*. No value has two plates of one ancestry: where they meet in an
// operator, the older value *follows* the parents to the newer plate.
// Parents [1, 1, 0]:  [x0, x1, x2] on the older plate -> [x1, x1, x0] on the newer.
#pragma once

#include "aleator/dispatch/call.h"
#include "aleator/wrapper/tracked/internal/tensor/plate_set.h"

namespace aleator::internal {

// The plate after `previous` in its ancestry. `weights` is a vector of the new plate's size.
Plate successor(const Plate& previous, const Descent& descent, const at::Tensor& weights);

// `t` on these plates rather than on their ancestors. Throws if it differs from the main path in a
// lane that was freed on the way.
at::Tensor follow(const at::Tensor& t, const Plate& plate);
at::Tensor follow(at::Tensor t, const PlateSet& plates);

// The arguments on the newest plates; nullopt if none was replaced. A target moves there itself, if
// it shares its memory with nothing.
std::optional<Values> with_ancestry_followed(const Call& call);

}  // namespace aleator::internal
