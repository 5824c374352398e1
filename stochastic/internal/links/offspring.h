// The link of a particle filter, one more ancestry of Note [Ancestry], and the choice of parents.
#pragma once

#include "aleator/stochastic/internal/links/resampled.h"

namespace aleator::internal {

class Offspring final : public Resampled {
 public:
  // `parents` is a tracked vector.
  Offspring(const Plate& previous, const at::Tensor& parents) : Resampled(previous, {parents}) {}

  void check(Use use, const Plate& own, const Plate& other,
             std::string_view operation) const override;

 private:
  std::string_view name() const override { return "resample"; }
};

// Systematic resampling (Kitagawa, 1996) along the last dimension, in linear time. `shares` has the
// cumulative weights, which end in 1, and `offset` one uniform number for each row.
// Shares [0.5, 0.5, 1], offset 0.25:  the points are 0.75, 1.75 and 2.75 of 3 -> parents [0, 2, 2].
at::Tensor systematic_parents(const at::Tensor& shares, const at::Tensor& offset);

}  // namespace aleator::internal
