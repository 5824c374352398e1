// Note [Reservoirs]
// The derivative of an expected cost has a term for each way to change one draw of a path: the
// change's weight, times what it does to the cost (Arya et al., 2022). Each lane of Note [Lanes]
// stands for all the changes so far, by holding one, picked in proportion to an *importance*. So a
// lane's weight is the total importance, times the held change's weight over its own importance.
// Importances have no derivative, so one backward pass serves any number of parameters.
#pragma once

#include "aleator/stochastic/site.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"

namespace aleator::internal {

class DrawOwner;

// The ways to change one draw of the main path. Physical: the site's plates but lanes, then a
// dimension for the changes.
struct Changes {
  at::Tensor importance;
  // Its derivative is a change's weight over its importance. Its value means nothing.
  at::Tensor slope;
};

// The lanes of those of a graph's draws that have the same plates. A draw for all the data and one
// for each datum have separate lanes, or the first would come to differ between the data.
class Reservoir : public std::enable_shared_from_this<Reservoir> {
 public:
  Reservoir(const Site& site, int64_t lanes, at::Device device);
  static Reservoir& of(const Site& site, int64_t lanes, at::Device device);
  // Null once the graph has ended.
  static std::shared_ptr<Reservoir> of(const Plate& lanes);

  // The newest.
  const Plate& plate() const { return *plate_; }
  const PlateSet& context() const { return context_; }
  DrawOwner& owner() const { return *owner_; }

  // Physical, over the context and then the lanes.
  struct Choice {
    at::Tensor restarts;
    // Which change a lane that restarts takes; undefined if there is only one.
    at::Tensor change;
  };
  // Lets each lane take one of these changes in place of its own, on a new plate.
  Choice offer(const Changes& changes, const OptionalGenerator& generator);
  // Empties the lanes in which `state` is as on the main path. Returns it on a new plate.
  at::Tensor free_rejoined(const at::Tensor& state);

 private:
  // `restarts` is physical. So is `freed`, which may be undefined.
  void advance(const at::Tensor& restarts, const at::Tensor& freed, const at::Tensor& weights);

  DrawOwner* owner_;
  PlateSet context_;
  std::optional<Plate> plate_;
  // Over the lanes: 0, 1, 2 and so on; and 1 for the main path alone.
  at::Tensor numbers_;
  at::Tensor is_main_;
  // Physical, over the context and then the lanes.
  at::Tensor total_;
  at::Tensor slope_;
};

// The main path's cost, with the derivatives of its lanes' weights. It has no dependence.
at::Tensor over_lanes(const std::string& name, at::Tensor cost);

}  // namespace aleator::internal
