#include "aleator/stochastic/estimators/gumbel_sparsemax.h"

#include <ATen/TensorOperators.h>

#include "aleator/stochastic/estimator_tools.h"

namespace aleator {

// max(scores - threshold, 0), with the threshold that makes it add up to 1.
at::Tensor GumbelSparsemax::to_simplex(const at::Tensor& scores) const {
  const at::Tensor sorted = std::get<0>(scores.clamp_min(-2).sort(-1, /*descending=*/true));
  // What it would be if the largest k were the positive ones. The true one is the highest.
  const at::Tensor thresholds =
      (sorted.cumsum(-1) - 1) / (ext::counting(scores.size(-1), scores) + 1);
  return (scores - std::get<0>(thresholds.max(-1, /*keepdim=*/true))).relu();
}

}  // namespace aleator
