// What the estimators of a graph need in order to be unbiased, and the errors when they lack it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/stochastic/internal/credit/records.h"

namespace aleator::internal {

class Conditions {
 public:
  // `index` is the draw's place among the records.
  void add(const Site& site, const Draw& draw, size_t index);

  // The log-probability of this draw was taken without its score.
  void note_dropped_score(size_t index) { dropped_score_ = index; }

  // Whether the plate's samples of weight 0 matter.
  bool probes(const Plate& plate) const;

  void check_cost(const std::string& name, const Dependence& dependence,
                  const std::vector<DrawRecord>& draws);
  // `surrogate`, with any derivative that would be wrong made to throw.
  at::Tensor limit_derivatives(at::Tensor surrogate, const std::vector<DrawRecord>& draws) const;

 private:
  struct Weighted {
    size_t draw;
    bool probes;
    bool of_lanes;
  };
  // By ancestry, the plates whose samples mean something only in their weighted sum.
  absl::flat_hash_map<uint64_t, Weighted> weighted_;
  // What earlier costs have already had checked, so that a chain of them takes linear time.
  std::unordered_set<SourceSet> checked_sources_;
  std::unordered_set<SourceSet> checked_lost_;
  std::unordered_set<SourceSet> checked_detached_;
  std::optional<size_t> first_order_draw_;
  // Whether that is because of its distribution.
  bool kinked_ = false;
  std::optional<size_t> dropped_score_;
  bool differentiates_credits_ = false;
};

}  // namespace aleator::internal
