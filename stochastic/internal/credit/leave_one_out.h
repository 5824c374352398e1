// The baseline that is the mean downstream cost of a draw's other samples.
#pragma once

#include "aleator/stochastic/estimator.h"
#include "aleator/stochastic/internal/credit/plated_scalar.h"

namespace aleator::internal {

// It serves as a `Draw::baseline`. The objective knows it there, and calls `add` itself, which
// spares it making tensors.
struct LeaveOneOutEstimate {
  at::Tensor operator()(c10::ArrayRef<Credit> credits) const;
  // Adds the baseline for one credit to `total`.
  void add(const PlatedScalar& cost, c10::ArrayRef<Plate> mixed, PlatedScalar& total) const;

  // The plates to leave one out of, best first.
  c10::SmallVector<Plate, 2> choices;
  // Whether to throw for a cost that mixes them all.
  bool required;
  std::string draw;
};

}  // namespace aleator::internal
