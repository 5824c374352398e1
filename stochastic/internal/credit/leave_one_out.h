// The baselines that compare a sample's downstream cost with those of the others on its plate.
#pragma once

#include "aleator/stochastic/estimator.h"
#include "aleator/stochastic/internal/credit/plated_scalar.h"

namespace aleator::internal {

// Each serves as a `Draw::baseline`. The objective knows them there, and calls their other method.
// In those, `members` says which samples count; all do if it is undefined.
struct LeaveOneOutEstimate {
  at::Tensor operator()(c10::ArrayRef<Credit> credits) const;
  // Adds the baseline for one credit to `total`.
  void add(const PlatedScalar& cost, c10::ArrayRef<Plate> mixed, PlatedScalar& total,
           const at::Tensor& members = {}) const;

  // The plates to leave one out of, best first.
  c10::SmallVector<Plate, 2> choices;
  // Whether to throw for a cost that mixes them all.
  bool required;
  std::string draw;
  // Whether the user named the plate, and so may have padded it.
  bool is_named = false;
};

struct StandardizedEstimate {
  // Throws: what it gives is no baseline.
  [[noreturn]] at::Tensor operator()(c10::ArrayRef<Credit> credits) const;
  at::Tensor advantage(const at::Tensor& cost, const at::Tensor& members) const;

  Plate over;
};

}  // namespace aleator::internal
