// Lays out the steps that an `AdvantageRule` sees: those of an ordered plate, or a loop of draws of
// one name.
#pragma once

#include "aleator/stochastic/internal/objective/objective.h"

namespace aleator::internal {

class Rollouts {
 public:
  explicit Rollouts(const Objective& objective) : objective_(&objective) {}

  // Of a draw that has a rule, from the total of each of its leaves. `values` has the draw's
  // plates, time too. A loop's whole loss comes with its first draw.
  Advantages advantages_of(size_t index, c10::ArrayRef<PlatedScalar> totals);

  // Where some step of some draw of this name counts; undefined for everywhere. A sample that is
  // masked throughout is padding, but one that has only ended still has its cost.
  at::Tensor members(const DrawRecord& draw);

 private:
  Advantages estimate(const Rollout& rollout, const DrawRecord& draw) const;
  Rollout rollout_of_loop(const std::vector<size_t>& loop) const;
  void add_loop_costs(const std::vector<size_t>& loop, Rollout& rollout) const;

  const Objective* objective_;
  // The draws of each name that have a rule that joins loops, and no ordered plate.
  std::optional<std::map<std::string, std::vector<size_t>>> loops_;
  absl::flat_hash_map<size_t, Advantages> of_loops_;
  std::map<std::string, at::Tensor> members_;
};

}  // namespace aleator::internal
