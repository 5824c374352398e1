// The marginalized draws given the evidence: the steps of Note [Elimination], walked backwards.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/stochastic/internal/inference/evidence.h"

namespace aleator::internal {

// Asking for every variable of a chain takes linear time in all.
class Marginals {
 public:
  explicit Marginals(Evidence evidence);

  bool has(const Plate& variable) const { return step_of_.contains(variable.id()); }
  // A tracked vector, with a probability for each index of the plate.
  at::Tensor of(const Plate& variable);

 private:
  Factor belief_at(size_t step, const PlateSet& kept);

  Evidence evidence_;
  absl::flat_hash_map<uint64_t, size_t> step_of_;
  // For each step, what all the factors that are not behind it say of its result's variables.
  std::vector<std::optional<Factor>> outside_;
};

// One index of each variable, chosen from the last step to the first.
class JointOutcome {
 public:
  // `choose` takes tracked logits, and the name of a draw that they are for, and returns a class.
  using Choose = c10::function_ref<at::Tensor(const at::Tensor&, const std::string&)>;
  JointOutcome(const Evidence& evidence, Choose choose);

  // `value` at the chosen indices of its summed-out plates. Unless the choice was a draw, it is a
  // step function of the evidence.
  at::Tensor of(const at::Tensor& value, bool was_drawn) const;

 private:
  Factor given_choices(Factor factor) const;

  absl::flat_hash_map<uint64_t, Factor> chosen_;
  Dependence dependence_;
};

}  // namespace aleator::internal
