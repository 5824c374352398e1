// The evidence of a graph, with its marginalized draws summed or maximised out.
// See Note [Elimination].
#pragma once

#include "aleator/stochastic/internal/elimination/eliminate.h"
#include "aleator/stochastic/internal/record/graph_state.h"

namespace aleator::internal {

struct Evidence {
  // It takes the draws that the observations depend on, and these `wanted` ones with theirs.
  Evidence(const Record& record, c10::ArrayRef<Observation> observations,
           c10::ArrayRef<Plate> wanted, Query asked);
  // It takes these factors, which have been multiplied along the plates of data that are `joined`.
  Evidence(const Record& record, std::vector<Factor> factors, Dependence of_factors,
           const PlateSet& joined, Query asked);

  // Throws unless the evidence is possible at every index of its plates.
  void check_possible(std::string_view operation) const;

  Query query;
  // Its steps are kept if some draw was wanted.
  Elimination elimination;
  // The total, as one scalar for each sample.
  Factor log_weight;
  // Of anything that is computed from the elimination.
  Dependence dependence;
  // The plates that are summed out, if it took them from the record.
  std::vector<Plate> variables;

 private:
  void run(const Record& record, std::vector<Factor> factors, bool keeps_steps);
};

Query query_of(const GraphContext& graph, Semiring semiring, std::string_view operation);

// Reports a probability of exactly 0 that has a derivative, which its logarithm does not pass on.
void check_zeros(GraphState& graph, const Evidence& evidence,
                 c10::ArrayRef<Observation> observations);

// Marks the scored draws as mixed along the summed-out plates that they have.
void mix_inner_draws(Dependence& dependence, const Record& record);

// A term that lacks a plate of data counts once, so the indices of that plate share it.
Factor shared_along(const Factor& term, const PlateSet& data);

// Whether `mask` holds at any index of those of its plates that are not `kept`.
at::Tensor any_except(const at::Tensor& mask, const PlateSet& kept);

// The plates that are summed out among these and above them, oldest first. It adds their ids to
// `seen`, and goes past none that is there.
std::vector<Plate> with_ancestors(c10::ArrayRef<Observation> observations,
                                  c10::ArrayRef<Plate> wanted, std::string_view operation,
                                  absl::flat_hash_set<uint64_t>& seen);

}  // namespace aleator::internal
