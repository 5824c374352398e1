// The baseline that compares a sample's downstream cost with those of the others on its plate.
#pragma once

#include "aleator/stochastic/credit.h"
#include "aleator/stochastic/internal/objective/plated_scalar.h"

namespace aleator::internal {

// Adds up one draw's baseline, credit by credit.
class LeaveOneOutSum {
 public:
  // `members` says which samples count; all do if it is undefined. `samples` must outlive this.
  explicit LeaveOneOutSum(const OtherSamples& samples, at::Tensor members = {})
      : samples_(&samples), members_(std::move(members)) {}

  void add(const PlatedScalar& cost, c10::ArrayRef<Plate> mixed);
  PlatedScalar total() && { return std::move(total_); }

 private:
  // False if there is no such baseline.
  bool add_group();

  const OtherSamples* samples_;
  at::Tensor members_;
  PlatedScalar total_;
  std::optional<bool> has_group_;
};

}  // namespace aleator::internal
