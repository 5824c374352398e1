// Note [Filtering]
// A model may ask for a posterior after each observation. So that this takes linear time in all,
// the filter keeps the factors so far with their older variables summed out. Nothing says which
// variables the model will use again. If it does use one that is gone, the filter starts again,
// keeps that one for good, and keeps twice as many of the newest; so it starts again only a few
// times.
#pragma once

#include "aleator/stochastic/internal/inference/evidence.h"

namespace aleator::internal {

class Filter {
 public:
  // All the marginalized draws and the evidence so far, with `wanted` among the variables.
  Evidence evidence(const Record& record, const Plate& wanted, const Query& query);
  // Starts again, if the variable is gone.
  void keep(const Plate& variable);

 private:
  struct Past {
    std::vector<Factor> factors;
    Dependence dependence;
    PlateSet joined;
    // The variables that are left, oldest first; and the ids of all, and of those that are gone.
    std::vector<Plate> variables;
    absl::flat_hash_set<uint64_t> known;
    absl::flat_hash_set<uint64_t> gone;
    // How much of the record it has.
    size_t draws = 0;
    size_t observations = 0;
    bool has_gradients = false;
  };

  // False if it had to start again.
  bool catch_up(const Record& record, const Plate& wanted, std::string_view operation);
  void sum_out_older(const Plate& wanted, Query query);

  Past past_;
  size_t window_ = 1;
  absl::flat_hash_set<uint64_t> kept_;
};

}  // namespace aleator::internal
