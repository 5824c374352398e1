// What a graph keeps of its sites. Every answer that it gives is a pass over this record.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "aleator/stochastic/estimator.h"
#include "aleator/stochastic/internal/links/conditional.h"
#include "aleator/stochastic/internal/record/context.h"

namespace aleator::internal {

// How a draw's parameters get their gradient.
enum class Route : uint8_t { kNone, kScore, kValue, kWeights };

// Why a draw gives no second derivative.
enum class OrderLimit : uint8_t { kNone, kEstimator, kKink, kRule };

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
  // The estimator's result, as it counts: `value` is kept only for a marginalized draw, whose
  // newest plate is its own, and `log_prob` is the main path's, with 0 where it is masked.
  Draw made;
  // The weighted plates that it added, whose samples mean something only in their weighted sum.
  PlateSet inexact;
  Route route = Route::kNone;
  // For kValue, the node that a gradient must reach; null if there is none.
  NodePtr node;
  OrderLimit limit = OrderLimit::kNone;
  Found found;
  bool made_without_grad = false;
  // The ordered plate, if the draw is credited with the costs to go along it.
  std::optional<Plate> time;
  // Where it counts; undefined for everywhere.
  at::Tensor mask;
  size_t costs_before = 0;
  // For a draw that was made elsewhere.
  std::optional<Given> given;

  const at::Tensor& log_prob() const { return made.log_prob; }
  const AdvantageRule* rule() const { return made.baseline.rule(); }
  bool is_marginalized() const { return made.value.defined(); }
  bool is_scored() const { return made.log_prob.defined() || made.correction; }
  bool is_clipped() const { return given && given->clip; }
  // Whether its score is multiplied by an advantage that is not a cost less a baseline.
  bool is_reshaped() const {
    return is_clipped() ||
           (rule() != nullptr && (!rule()->only_subtracts || rule()->weighs_ratios));
  }
  bool wants_credits() const { return made.correction || made.baseline || is_clipped(); }
  bool weighs_costs() const {
    return given && given->log_ratio.defined() && !given->clip &&
           (rule() == nullptr || !rule()->weighs_ratios);
  }
  // See Note [Expectations]: whether it is an inner draw; and one still, to what has this source.
  bool is_inner() const { return is_scored() && std::ranges::any_of(plates, &is_summed_out); }
  bool is_inner_for(const Source& source) const {
    return is_inner() && std::ranges::any_of(unmixed_plates(source), &is_summed_out);
  }
  PlateSet unmixed_plates(const Source& source) const {
    return plates.where([&](const Plate& plate) { return !is_mixed(source, plate); });
  }
};

// A cost, or one of its terms by Note [Linear forms].
struct CostRecord {
  std::string name;
  at::Tensor value;
  // Those that it was given with. Along a mask's others, it may depend on every index.
  PlateSet own_plates;
  Dependence dependence;
  bool made_without_grad = false;
  // Whether that left out a gradient which it had.
  bool lost_gradient = false;
  // Whether it is a further term of the cost before it.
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

struct Record {
  std::vector<DrawRecord> draws;
  std::vector<CostRecord> costs;

  std::vector<Observation> observations;
  // How many observations some answer has taken in, and how many draws are marginalized.
  size_t observations_used = 0;
  size_t marginalized = 0;
  // The draws whose log-probability was taken without its score.
  SourceSet dropped_scores;
  // Warnings that are due only if the graph is differentiated, by a number of `next_id`.
  std::map<uint64_t, Diagnostic> noted;
  // Values that a mask or a weight of 0 cleared in part, with what a warning calls them. On the
  // CPU, only those that are not finite.
  std::vector<std::pair<std::string, at::Tensor>> cleared;

  // What follows from the draws, kept so that recording a cost need not go through them all: the
  // ancestries whose samples of weight 0 matter; the given draws by their plates; whether any draw
  // is scored; and whether any minds at which time step a cost comes.
  absl::flat_hash_set<uint64_t> probed;
  std::vector<std::pair<PlateSet, Dependence>> given;
  bool any_scored = false;
  bool times_costs = false;

  void note(Diagnostic diagnostic) { noted.emplace(next_id(), std::move(diagnostic)); }
};

}  // namespace aleator::internal
