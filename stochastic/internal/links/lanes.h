// Note [Lanes]
// A plate of *lanes* holds a run of the model, the *main path*, at index 0, and beside it
// alternative runs that share its noise. Its weights are [1, 0, ..., 0] in value, so only their
// derivatives see the alternatives. A lane that restarts from the main path has the parent 0, and
// any other itself, so lanes are one more ancestry of Note [Ancestry].
#pragma once

#include "aleator/stochastic/internal/links/resampled.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

class Reservoir;

class Lanes final : public Resampled {
 public:
  Lanes(const std::optional<Plate>& previous, const Descent& descent, std::weak_ptr<Reservoir> from)
      : Resampled(previous, descent), reservoir(std::move(from)) {
    shares_noise = true;
  }

  void check(Use use, const Plate& own, const Plate& other,
             std::string_view operation) const override;
  // A sampler whose parameters are tensors shares its result with the lanes whose parameters are
  // the main path's. Other lanes keep noise of their own, as under any other random operator: that
  // adds variance, and no bias.
  Values run_random(const Call& call, const PlateSet& plates,
                    c10::function_ref<Values()> run) const override;

  // What chooses the lanes' changes, while their graph lasts.
  std::weak_ptr<Reservoir> reservoir;

 private:
  std::string_view name() const override { return "Coupled"; }
  void may_drop(const at::Tensor& t, const Plate& older, const at::Tensor& freed) const override;
};

inline bool is_lanes(const Plate& plate) { return shares_noise(plate); }
inline bool has_lanes(const PlateSet& plates) { return std::ranges::any_of(plates, &is_lanes); }
inline PlateSet without_lanes(const PlateSet& plates) {
  return has_lanes(plates) ? plates.where(std::not_fn(&is_lanes)) : plates;
}

// `t` on the main path of all its lanes but `kept`, with the same dependence. It may be undefined.
// Plates (a, lanes) over logical [3]:  [A, L, 3] -> [A, 3].
at::Tensor on_main_path(const at::Tensor& t, const Plate* kept = nullptr);

// For each index of the plates of `t`, whether all of it is as on the main path of `lanes`.
// Physical, with no logical dimension. NaN agrees with NaN.
at::Tensor agrees_with_main(const at::Tensor& t, const Plate& lanes);

// The main path's cost, with the derivatives of its lanes' weights. It has no dependence.
at::Tensor over_lanes(at::Tensor cost);

}  // namespace aleator::internal
