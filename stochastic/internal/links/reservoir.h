// Note [Reservoirs]
// The derivative of an expected cost has a term for each way to change one draw of a path: the
// change's weight, times what it does to the cost (Arya et al., 2022). Each lane of Note [Lanes]
// stands for all the changes so far, by holding one, picked in proportion to an *importance*. So a
// lane's weight is the total importance, times the held change's weight over its own importance.
// Importances have no derivative, so one backward pass serves any number of parameters.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/stochastic/internal/links/lanes.h"

namespace aleator::internal {

// The lanes of those of a graph's draws that have the same other plates, their `context`.
class Reservoir : public std::enable_shared_from_this<Reservoir> {
 public:
  Reservoir(PlateSet context, int64_t lanes, at::Device device, std::weak_ptr<SourceOwner> owner);

  bool is_among(const PlateSet& plates) const {
    return plate_ && (plates.contains(*plate_) || plates.relative(*plate_) != nullptr);
  }
  // Lets each lane take one of these `changes` of the main path in place of its own. They are
  // physical, over the context. Returns `drawn` on a new plate, with those changes made.
  at::Tensor offer(const at::Tensor& drawn, const Distribution::Neighbours& changes,
                   const OptionalGenerator& generator);
  // Empties the lanes in which `state` is as on the main path. Returns it on a new plate.
  at::Tensor free_rejoined(const at::Tensor& state);

 private:
  at::Tensor with_changes(const at::Tensor& drawn, const at::Tensor& outcomes, at::Tensor changed,
                          const at::Tensor& change) const;
  // `restarts` is physical. So is `freed`, which may be undefined.
  void advance(const at::Tensor& restarts, const at::Tensor& freed, const at::Tensor& weights);

  std::weak_ptr<SourceOwner> owner_;
  PlateSet context_;
  std::optional<Plate> plate_;
  // Over the lanes: 0, 1, 2 and so on; and 1 for the main path alone.
  at::Tensor numbers_;
  at::Tensor is_main_;
  // Physical, over the context and then the lanes: the total importance, and what has the
  // derivative of the held change's weight over its importance.
  at::Tensor total_;
  at::Tensor held_;
};

}  // namespace aleator::internal
