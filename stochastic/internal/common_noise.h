// Draws that the lanes of Coupled, and the two runs of a central difference, have in common.
#pragma once

#include "aleator/stochastic/distributions/internal/samplers.h"

namespace aleator::internal {

// A `ByInversion::Quantile`. It works on the host, in time proportional to the standard deviation.
at::Tensor count_quantile(const at::Tensor& uniform, const at::Tensor& chance,
                          const at::Tensor& trials);

// While the result lives, and if `wanted`, samplers invert their noise.
[[nodiscard]] inline ByInversion with_common_noise(bool wanted = true) {
  return ByInversion(wanted ? &count_quantile : ByInversion::quantile());
}

}  // namespace aleator::internal
