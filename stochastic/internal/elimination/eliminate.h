// Note [Elimination]
// A marginalized draw lives on a plate of Note [Conditional plates], and nothing is summed until an
// answer is asked for. Every answer is then variable elimination on a list of factors, in one of
// three semirings: expectation.h sums products of probabilities and a cost, and evidence.h sums or
// maximises log-probabilities. posterior.h walks the same steps backwards.
#pragma once

#include "aleator/stochastic/internal/elimination/plan.h"

namespace aleator::internal {

struct Elimination {
  struct Step {
    // What `contract` was given, and what it gave.
    std::vector<Factor> factors;
    PlannedStep planned;
    Factor result;
    // The step that took the result.
    std::optional<size_t> consumer;
  };

  std::vector<Step> steps;
  // Their product is the answer. They have no variables but the kept ones.
  std::vector<Factor> rest;
  // The plates of data along which some factor was multiplied.
  PlateSet joined;
};

// The factors may differ in dtype and device. Without `keeps_steps`, `steps` is empty.
Elimination eliminate(std::vector<Factor> factors, const Query& query, bool keeps_steps = false);

// The product of a table of logarithms along those of these plates that it has. A plate's weights,
// if it was given any, are the exponents.
Factor product_along(const Factor& factor, const PlateSet& data, std::string_view operation);

}  // namespace aleator::internal
