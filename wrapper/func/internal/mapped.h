// What `vmap` and the derivatives share.
#pragma once

#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

// The plates of the calls of `vmap` that are under way on this thread.
const PlateSet& mapped_plates();

// Whether a result with these plates and this dependence has nothing to track, and so may be plain.
inline bool is_bare(const PlateSet& plates, const Dependence& dependence) {
  return plates.empty() && !dependence.has_owner() &&
         !(dependence.doubts() && dependence.doubts()->has_owner()) &&
         labels_of(dependence.sources()).empty();
}

}  // namespace aleator::internal
