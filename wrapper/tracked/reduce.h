// Adding a plate to a tensor, and reducing one.
//
// A tensor that lacks the plate counts as the same at every index. Reducing a plate throws while
// the tensor has another plate whose weights vary over it: reduce that one first.
#pragma once

#include "aleator/wrapper/tracked/plate.h"

namespace aleator {

// Returns a copy of `t` for each index of `plate`, or `t` itself if it has the plate. A value from
// an earlier step of a beam search, or of `Coupled`, follows its parents onto a later step's plate.
// Throws if `t` depends on a draw and its plates would pass that graph's `max_elements`.
at::Tensor expand(const at::Tensor& t, const Plate& plate);

// Returns the sum of `t` over `plate`, ignoring the plate's weights.
at::Tensor sum(const at::Tensor& t, const Plate& plate);
// Returns the largest value of `t` over `plate`, ignoring the weights. Throws if the plate is
// empty.
at::Tensor max(const at::Tensor& t, const Plate& plate);
// Returns the logarithm of the sum of the exponential of `t` over `plate`. It ignores the weights,
// and warns if they differ or need a gradient: `log_mean_exp` uses them.
at::Tensor logsumexp(const at::Tensor& t, const Plate& plate);

// Returns the sum over `plate` of each weight times the value of `t`. An index of weight 0 counts
// for nothing, even if its value is infinite.
at::Tensor mean(const at::Tensor& t, const Plate& plate);
// Returns the `mean` of the squared distance of `t` from its `mean`, with the weights scaled to add
// up to 1, and without Bessel's correction. Throws if `plate` is a minibatch.
at::Tensor variance(const at::Tensor& t, const Plate& plate);

// Returns the logarithm of the `mean` of the exponential of `t` over `plate`, without overflow.
at::Tensor log_mean_exp(const at::Tensor& t, const Plate& plate);

// Returns whether `condition` holds anywhere, in any sample. With plates, a true answer adds no
// dependence, so use it only to end a loop whose further rounds change nothing for the samples that
// are done. After a false answer, each later cost depends on `condition`. Throws unless `condition`
// is boolean, or if the last round added a cost that `condition` does not mask.
bool any_sample(const at::Tensor& condition);

// Returns the `mean` of `t` over all its plates, for logging. The result is a plain tensor of at
// least float32, with no gradient.
at::Tensor average(const at::Tensor& t);

}  // namespace aleator
