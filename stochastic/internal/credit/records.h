// What a graph keeps of its draws and costs.
#pragma once

#include "aleator/stochastic/estimator.h"
#include "aleator/wrapper/tracked/internal/tensor/dependence.h"

namespace aleator::internal {

// A source's `index` is its place among these.
struct DrawRecord {
  std::string name;
  std::string distribution;
  std::string estimator;
  // What the draw depends on; and that with the draw itself.
  SourceSet parents;
  SourceSet sources;
  PlateSet plates;
  at::Tensor log_prob;
  decltype(Draw::correction) correction;
  decltype(Draw::baseline) baseline;
  bool differentiates_credits;

  bool wants_credits() const { return correction || baseline; }
};

struct CostRecord {
  std::string name;
  at::Tensor value;
  Dependence dependence;
};

}  // namespace aleator::internal
