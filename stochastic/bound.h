// What a graph knows of an objective over a group, such as an importance-weighted bound or the best
// of n, for the estimators that serve one.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::ext {

// The `logsumexp`s and `max`es over one plate.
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
    // Whether `max` stands in place of `logsumexp`.
    bool is_max = false;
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

// Returns a baseline for these `costs`, for a draw that has these `plates`: at each index of
// `group`, the costs with that member replaced by the mean of the others. It is scaled as
// `Draw::baseline` must be, and is undefined if there is no cost.
at::Tensor objective_of_others(c10::ArrayRef<Bounds::InCost> costs, const Plate& group,
                               const PlateSet& plates);

}  // namespace aleator::ext
