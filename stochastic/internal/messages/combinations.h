// The one place that says which features of a graph combine.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator::internal {

struct Combination {
  enum class Action : uint8_t { kDraw, kGivenDraw, kAddLanes, kMerge, kAskEvidence, kAddCost };

  Action action;
  // Where it happens. For a draw, the plates of its site.
  const PlateSet& plates;
  // For a draw: what the estimator returned, the estimator's name, and whether a mask is on.
  const Draw* draw = nullptr;
  std::string_view estimator;
  bool masked = false;
};

// Throws unless they do. `name` is the site's, or empty.
void check_combination(std::string_view operation, const std::string& name, const Combination& use);

}  // namespace aleator::internal
