// Adding a plate to a tensor, and reducing one.
//
// A tensor that lacks the plate counts as the same at every index. Reducing a plate throws while
// the tensor has another plate whose weights vary over it: reduce that one first.
#pragma once

#include "aleator/wrapper/tracked/plate.h"

namespace aleator {

// A copy of `t` for each index of the plate; `t` itself if it has the plate. A value on an
// earlier plate of the same ancestry, such as a step of a beam search, follows its parents here.
at::Tensor expand(const at::Tensor& t, const Plate& plate);

// These three ignore the plate's weights. `logsumexp` warns if they differ or need a gradient.
at::Tensor sum(const at::Tensor& t, const Plate& plate);
at::Tensor max(const at::Tensor& t, const Plate& plate);
at::Tensor logsumexp(const at::Tensor& t, const Plate& plate);

// The sum of weight times value. An index of weight 0 counts for nothing, even if it is infinite.
at::Tensor mean(const at::Tensor& t, const Plate& plate);
// The `mean` of the squared distance from the `mean`; so without Bessel's correction.
at::Tensor variance(const at::Tensor& t, const Plate& plate);

// The logarithm of the `mean` of the exponential, without overflow.
at::Tensor log_mean_exp(const at::Tensor& t, const Plate& plate);

// Whether `condition` holds anywhere, in any sample. The answer adds no dependence, so use it only
// to end a loop whose body is masked by `condition`.
bool any_sample(const at::Tensor& condition);

// For logging: the `mean` over all its plates, as a plain tensor of at least float32 with no
// gradient.
at::Tensor average(const at::Tensor& t);

}  // namespace aleator
