// The marginalized draws given the evidence: the steps of Note [Elimination], walked backwards.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/stochastic/internal/inference/evidence.h"

namespace aleator::internal {

// Asking for every variable of a chain takes linear time in all.
class Marginals {
 public:
  explicit Marginals(Evidence evidence);

  // Whether one step of the elimination had all these variables, as the next two need.
  bool has(const PlateSet& variables) const;
  // A tracked vector, with a probability for each index of the plate.
  at::Tensor of(const Plate& variable);
  // The mean of `value` over its summed-out plates, with no dependence. Where the evidence is
  // impossible it is finite, and means nothing.
  at::Tensor mean_of(const at::Tensor& value);
  const Dependence& dependence() const { return evidence_.dependence; }

 private:
  size_t first_step_of(const PlateSet& variables) const;
  // A tracked vector over their joint indices, with no dependence.
  at::Tensor logits_of(const PlateSet& variables);
  Factor belief_at(size_t step, const PlateSet& kept);

  Evidence evidence_;
  absl::flat_hash_map<uint64_t, size_t> step_of_;
  // For each step, what all the factors that are not behind it say of its result's variables.
  std::vector<std::optional<Factor>> outside_;
};

// Evidence that says nothing, and only makes an elimination bring these variables together.
Observation joining(const PlateSet& variables);

// The sum of `weights` times `value` over these plates, with no dependence. An index of weight 0
// counts for nothing, whatever its value.
at::Tensor weighted_sum(const at::Tensor& value, const at::Tensor& weights, const PlateSet& over);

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
