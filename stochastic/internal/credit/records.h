// What a graph keeps of its draws and costs.
#pragma once

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/stochastic/estimator.h"
#include "aleator/wrapper/tracked/internal/tensor/dependence.h"

namespace aleator::internal {

// How a draw's parameters get their gradient.
enum class Route : uint8_t { kNone, kScore, kValue, kWeights };

// What a graph's scope knows of a draw that it found.
struct Found {
  bool by_scope = false;
  // Why its parameters get no gradient though they need one, and the way out; in static storage.
  const char* fault = nullptr;
};

// A source's `index` is its place among these.
struct DrawRecord {
  std::string name;
  std::string distribution;
  std::string estimator;
  // What the draw depends on; and that with the draw itself.
  SourceSet parents;
  SourceSet sources;
  PlateSet plates;
  at::Device device = at::kCPU;
  at::Tensor log_prob;
  decltype(Draw::correction) correction;
  decltype(Draw::baseline) baseline;
  bool differentiates_credits;
  Route route = Route::kNone;
  // For kValue, the node that a gradient must reach; null if there is none.
  NodePtr node;
  Found found;
  bool made_without_grad = false;

  bool wants_credits() const { return correction || baseline; }
};

struct CostRecord {
  std::string name;
  at::Tensor value;
  Dependence dependence;
  bool made_without_grad = false;
  // Whether that left out a gradient which it had.
  bool lost_gradient = false;
};

}  // namespace aleator::internal
