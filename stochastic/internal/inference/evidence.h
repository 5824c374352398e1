// The evidence of a graph, with its marginalized draws summed or maximised out.
// See Note [Elimination].
#pragma once

#include "aleator/stochastic/internal/elimination/eliminate.h"
#include "aleator/stochastic/internal/record/record.h"

namespace aleator::internal {

struct Evidence {
  // It takes the draws that the observations depend on, and these `wanted` ones with theirs.
  Evidence(const std::vector<DrawRecord>& draws, const std::vector<Observation>& observations,
           c10::ArrayRef<Plate> wanted, Query asked);

  // Throws unless the evidence is possible at every index of its plates.
  void check_possible(std::string_view operation) const;

  Query query;
  // Its steps are kept if some draw was wanted.
  Elimination elimination;
  // The total, as one scalar for each sample.
  Factor log_weight;
  // Of anything that is computed from the elimination.
  Dependence dependence;
};

}  // namespace aleator::internal
