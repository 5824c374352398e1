// The draws of one importance-weighted bound share a plate: the first makes it, and a later one
// whose parameters have it is made once for each of its samples.
#pragma once

#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/stochastic/site.h"

namespace aleator::internal {

// The plate of such an earlier draw with this many samples, if the site has one.
inline std::optional<Plate> plate_of_bound(const Site& site, int64_t samples) {
  const PlateSet shared = site.state().plates.where(
      [&](const Plate& plate) { return state_of(plate).wants_slopes && plate.size() == samples; });
  return shared.empty() ? std::nullopt : std::optional(shared[shared.size() - 1]);
}

// After a branch on the samples, each has had a say in how the others' log-weights are used.
inline bool has_branched_on(const Plate& plate, DrawOwner& owner) {
  return any_mixed_along(owner.control_flow().sources(), plate);
}

}  // namespace aleator::internal
