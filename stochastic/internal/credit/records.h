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
  // The ordered plate, if the draw is credited with the costs to go along it.
  std::optional<Plate> time;
  // Where it counts; undefined for everywhere. `log_prob` is 0 elsewhere.
  at::Tensor mask;
  size_t costs_before = 0;
  // Whether it was made elsewhere. If by another policy, the logarithm of the likelihood ratio.
  bool is_given = false;
  at::Tensor log_ratio;
  std::optional<double> clip;
  // Whether its score is multiplied by an advantage that is not a cost less a baseline.
  bool is_reshaped = false;

  bool wants_credits() const { return correction || baseline || is_reshaped; }
  bool weighs_costs() const { return log_ratio.defined() && !clip; }
};

struct CostRecord {
  std::string name;
  at::Tensor value;
  // Those that it was given with. Along a mask's others, it may depend on every index.
  PlateSet own_plates;
  Dependence dependence;
  bool made_without_grad = false;
  // Whether that left out a gradient which it had.
  bool lost_gradient = false;
};

}  // namespace aleator::internal
