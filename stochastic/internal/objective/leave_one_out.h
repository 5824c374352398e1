// The baseline that compares a sample's downstream cost with those of the others on its plate.
#pragma once

#include "aleator/stochastic/credit.h"
#include "aleator/stochastic/internal/objective/plated_scalar.h"

namespace aleator::internal {

// Adds the baseline for one credit to `total`. `members` says which samples count; all do if it is
// undefined.
void add_leave_one_out(const OtherSamples& samples, const PlatedScalar& cost,
                       c10::ArrayRef<Plate> mixed, PlatedScalar& total,
                       const at::Tensor& members = {});

}  // namespace aleator::internal
