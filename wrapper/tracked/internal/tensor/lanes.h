// Note [Lanes]
// A plate of *lanes* holds a run of the model, the *main path*, at index 0, and beside it
// alternative runs that share its noise. Its weights are [1, 0, ..., 0] in value, so only their
// derivatives see the alternatives. A lane that restarts from the main path has the parent 0, and
// any other itself, so lanes are one more ancestry of Note [Ancestry].
#pragma once

#include "aleator/wrapper/tracked/internal/tensor/plate_set.h"

namespace aleator::internal {

inline bool is_lanes(const Plate& plate) { return state_of(plate).of_lanes; }
inline bool has_lanes(const PlateSet& plates) { return std::ranges::any_of(plates, &is_lanes); }
inline PlateSet without_lanes(const PlateSet& plates) {
  return has_lanes(plates) ? plates.where(std::not_fn(&is_lanes)) : plates;
}

// `t` on the main path of all its lanes but `kept`, with the same dependence. It may be undefined.
// Plates (a, lanes) over logical [3]:  [A, L, 3] -> [A, 3].
at::Tensor main_path(const at::Tensor& t, const Plate* kept = nullptr);

// For each index of the plates of `t`, whether all of it is as on the main path of `lanes`.
// Physical, with no logical dimension. NaN agrees with NaN.
at::Tensor agrees_with_main(const at::Tensor& t, const Plate& lanes);

}  // namespace aleator::internal
