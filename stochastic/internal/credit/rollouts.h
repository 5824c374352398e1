// Lays out the steps that a `Critic` sees: those of an ordered plate, or a loop of draws of one
// name.
#pragma once

#include "aleator/stochastic/internal/credit/critic_estimate.h"
#include "aleator/stochastic/internal/credit/objective.h"

namespace aleator::internal {

class Rollouts {
 public:
  explicit Rollouts(const Objective& objective) : objective_(&objective) {}

  // Of a draw that has a critic, from the total of each of its leaves. `values` has the draw's
  // plates, time too. A loop's whole loss comes with its first draw.
  Advantages advantages_of(size_t index, c10::ArrayRef<PlatedScalar> totals);

 private:
  Advantages estimate(const Rollout& rollout, const DrawRecord& draw) const;
  Rollout rollout_of_loop(const std::vector<size_t>& loop) const;
  void add_loop_costs(const std::vector<size_t>& loop, Rollout& rollout) const;

  const Objective* objective_;
  // The draws of each name that have a critic and no ordered plate.
  std::optional<std::map<std::string, std::vector<size_t>>> loops_;
  absl::flat_hash_map<size_t, Advantages> of_loops_;
};

}  // namespace aleator::internal
