// Note [Lines of plates]
// A search that keeps a few candidates changes at each step what index i stands for. So each step
// has a plate of its own, whose index i continues index `parents[i]` of the step before. Such
// plates form a *line*. No value has two plates of one line: where they meet in an operator, the
// older value *follows* the parents to the newer plate.
#pragma once

#include "aleator/dispatch/call.h"
#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal {

// The next plate of the line whose last plate is `previous`. Both tensors are vectors of its size.
Plate successor(const Plate& previous, const at::Tensor& parents, const at::Tensor& weights);

// `t` on these plates rather than on earlier ones of their lines.
at::Tensor follow(const at::Tensor& t, const Plate& plate);
at::Tensor follow(at::Tensor t, const PlateSet& plates);

// The arguments, with those that are only read on the newest plates; nullopt if they already are.
std::optional<Values> with_lines_followed(const Call& call);

}  // namespace aleator::internal
