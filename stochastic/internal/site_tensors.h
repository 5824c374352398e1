// The rows of the table in an error about a draw's plates.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/wrapper/tracked/internal/tensor/plate_table.h"

namespace aleator::internal {

// The distribution's parameters, the mask if there is one, and then `others`.
inline NamedTensors tensors_of(const Distribution& distribution, const at::Tensor& mask,
                               const NamedTensors& others = {}) {
  NamedTensors all;
  for (const at::Tensor& parameter : distribution.parameters()) {
    all.emplace_back(c10::str(distribution.name(), " parameter ", all.size()), parameter);
  }
  if (all.size() == 1) all[0].first = c10::str(distribution.name(), " parameter");
  all.emplace_back("mask", mask);
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

}  // namespace aleator::internal
