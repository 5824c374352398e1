// What a graph knows of an importance-weighted bound, for the estimators that serve one.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace aleator::ext {

// The `logsumexp`s over one plate of samples.
struct Bounds {
  // A cost that is `factor` times the total of `logsumexp(exponents, plate)`, plus `intercept`.
  struct InCost {
    // The log-weights. Each depends on its own sample alone.
    at::Tensor exponents;
    // A scalar on the cost's plates, with no gradient, which does not depend on the samples.
    at::Tensor factor;
    // The rest of the cost, if that is a number.
    double intercept;
    // Whether the exponents depend on a scored draw that has the plate.
    bool has_scores;
  };

  // Those that the graph could follow to a cost.
  std::vector<InCost> in_costs;
  // The detached exponents of the first in which each depends on its own sample alone, or
  // undefined.
  at::Tensor first;
  // Whether any had a gradient.
  bool differentiated = false;
  // Whether the program branched on the samples, so that each had a say in how the others are used.
  bool branched = false;
};

}  // namespace aleator::ext
