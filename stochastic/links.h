// Plates whose indices come from those of earlier plates, for estimators.
#pragma once

#include "aleator/stochastic/site.h"

namespace aleator::ext {

// Returns a plate of samples with these `weights` for the draw at `site`. It starts a sequence of
// such plates, as a beam search does. Throws unless `weights` is a floating-point vector.
Plate resampled(const Site& site, const std::string& name, const at::Tensor& weights);

// Returns the next plate of that sequence, whose index i continues the index `parents[i]` of
// `previous`. Where an older value meets a newer one, it follows the parents. Throws unless
// `previous` is of such a sequence, and `parents` is an int64 vector as long as `weights`.
Plate resampled(const Plate& previous, const at::Tensor& parents, const at::Tensor& weights);

// Hides the first dimension of `values` as a plate that the graph sums out by variable elimination.
// `p` and `log_p` are the vectors of their probabilities, and of the logarithms of those. Unlike
// the result of `Site::weighted`, the value lacks the plates that the probabilities vary over.
at::Tensor marginalized(const Site& site, const at::Tensor& values, const at::Tensor& p,
                        const at::Tensor& log_p);

// Returns `drawn`, a draw from `family` at `site`, on the next plate of this many `lanes`. Some of
// the lanes restart from the main path, with one of the `Distribution::neighbours` of the draw.
at::Tensor with_lanes(const Site& site, int64_t lanes, const Distribution& family,
                      const at::Tensor& drawn);

}  // namespace aleator::ext
