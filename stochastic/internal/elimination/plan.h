// The order in which to sum variables out. It looks at plates alone, so what would be too large is
// refused before any table is made.
#pragma once

#include "aleator/stochastic/internal/elimination/factor.h"

namespace aleator::internal {

struct Query {
  Semiring semiring;
  // For errors.
  std::string_view operation;
  int64_t max_elements;
  // Variables to leave.
  PlateSet kept;
  // If the factors multiply along plates of data, as evidence does, this tells those plates from
  // plates of samples. If it is null, each index of any plate is a problem of its own.
  std::function<bool(const Plate&)> is_data;

  // The plates of data, for each index of which this variable is chosen anew.
  PlateSet data_context(const Plate& variable) const {
    return link_of(variable)->table->context.where(is_data);
  }
};

// One call of `contract`. The factors are numbered, and after them the results of the steps.
struct PlannedStep {
  c10::SmallVector<size_t, 4> inputs;
  PlateSet gone;
  // With `is_data`, the context of all that are gone. An input is first multiplied along any
  // other plate of data.
  PlateSet data;
};

// Throws if a table over these plates would be too large.
void check_table(const PlateSet& plates, std::string_view operation, int64_t max_elements);

std::vector<PlannedStep> plan(const std::vector<Factor>& factors, const Query& query);

}  // namespace aleator::internal
