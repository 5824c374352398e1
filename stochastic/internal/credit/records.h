// What a graph keeps of its draws and costs.
#pragma once

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/stochastic/estimator.h"
#include "aleator/wrapper/tracked/internal/tensor/conditional.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {

// The graph keeps dependence apart from values, so that its own arithmetic merges none. No user
// sees these, so they also do without the mirror of Note [Wrappers and autograd].
inline at::Tensor for_the_record(at::Tensor physical, const PlateSet& plates) {
  return at::Tensor(c10::make_intrusive<Tracked>(std::move(physical), plates, Dependence()));
}

inline at::Tensor without_dependence(const at::Tensor& t) {
  return for_the_record(physical_of(t), plates_of(t));
}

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
  // Whether the correction stands in for the score in the costs' own log-probabilities. It is then
  // one number for the whole graph, to which no mask applies.
  bool corrects_score = false;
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
  // For a marginalized draw: its value, whose newest plate is its own.
  at::Tensor outcomes;

  // See Note [Expectations]: whether it is an inner draw; and one still, to what has this source.
  bool is_inner() const {
    return (log_prob.defined() || correction) && std::ranges::any_of(plates, &is_summed_out);
  }
  bool is_inner_for(const Source& source) const {
    return is_inner() && std::ranges::any_of(unmixed_plates(source), &is_summed_out);
  }
  PlateSet unmixed_plates(const Source& source) const {
    return plates.where([&](const Plate& plate) { return !is_mixed(source, plate); });
  }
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
  // Whether it is a further term of the cost before it. See Note [Linear forms].
  bool continues = false;
};

// One call of `observe` or `factor`.
struct Observation {
  std::string name;
  // Empty for a factor.
  std::string distribution;
  at::Tensor log_weight;
  // Where it counts; undefined for everywhere. `log_weight` is 0 elsewhere.
  at::Tensor mask;
  // It has the `tag`, by which a diagram finds the costs that came of the observation.
  Dependence dependence;
  SourceSet tag;
};

}  // namespace aleator::internal
