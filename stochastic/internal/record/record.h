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

// What it takes to score a pathwise draw after all. See Note [Defaults].
struct Undecided {
  std::shared_ptr<const Distribution> distribution;
  // Of its parameters, by `versions_of`.
  int64_t versions = 0;
  at::Tensor value;
  at::Tensor latent;
  // The nodes of all the copies of the value that left the graph. The first is the model's.
  c10::SmallVector<NodePtr, 1> gates;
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
  // The estimator's result, as it counts: `value` is kept only for a marginalized draw, whose
  // newest plate is its own, and `log_prob` is the main path's, with 0 at a step that it skips.
  Draw made;
  // The weighted plates that it added, whose samples mean something only in their weighted sum.
  PlateSet inexact;
  Route route = Route::kNone;
  // For kValue, the node that a gradient must reach; null if there is none.
  NodePtr node;
  OrderLimit limit = OrderLimit::kNone;
  Found found;
  bool made_without_grad = false;
  // Whether the model said for which plates it is made, and so that others share it.
  bool states_plates = false;
  // The ordered plate, if the draw is credited with the costs to go along it.
  std::optional<Plate> time;
  // Where it counts; undefined for everywhere.
  at::Tensor mask;
  size_t costs_before = 0;
  // For a draw that was made elsewhere.
  std::optional<Given> given;
  // Whether its value varies continuously with its noise.
  bool varies = false;
  std::optional<Undecided> undecided;
  // The jump for which it was scored after all; or empty.
  std::string scored_for;
  // Whether it could be summed out, and was given no estimator; and whether the model has asked for
  // its `log_prob`.
  bool is_finite_default = false;
  bool gave_log_prob = false;

  const at::Tensor& log_prob() const { return made.log_prob; }
  const AdvantageRule* rule() const { return made.baseline.rule(); }
  bool is_marginalized() const { return made.value.defined(); }
  bool is_scored() const { return made.log_prob.defined() || made.correction; }
  // Where a draw is masked it is still drawn, and a cost may use it. Only the padding of a given
  // draw, and the steps that a rule passes over, have no score.
  bool skips_masked() const { return given || rule() != nullptr; }
  bool has_step_weight() const { return given && given->weight; }
  // Whether its score is multiplied by an advantage that is not a cost less a baseline.
  bool is_reshaped() const {
    return has_step_weight() ||
           (rule() != nullptr && (!rule()->only_subtracts || rule()->weighs_ratios));
  }
  bool wants_credits() const { return made.correction || made.baseline || has_step_weight(); }
  bool weighs_costs() const {
    return given && given->log_ratio.defined() && !given->weight &&
           (rule() == nullptr || !rule()->weighs_ratios);
  }
  // See Note [Expectations]: whether it is an inner draw; and one still, to what has this source.
  bool is_inner() const { return is_scored() && std::ranges::any_of(plates, &is_summed_out); }
  bool may_be_inner() const {
    return (is_scored() || undecided) && std::ranges::any_of(plates, &is_summed_out);
  }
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
  bool is_masked = false;
  // The call that added it. A pass may also have evidence audited as a cost.
  const char* operation = "add_cost";
};

// A term that is differentiated as it stands.
struct LossRecord {
  std::string name;
  // On the main path, with 0 where it is masked.
  at::Tensor value;
  // The draws to which it has a differentiable path.
  SourceSet paths;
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
  bool made_with_grad = false;
  // If it rules out some outcome by a probability that is exactly 0, the plain probabilities.
  at::Tensor with_zeros;
};

// The `index` of an observation's tag.
inline constexpr size_t kEvidenceTag = 1;

// A result of `log_marginal` that is a plain tensor, and so cannot keep what it depends on.
struct PlainMarginal {
  // Null if it has no gradient.
  NodePtr node;
  Dependence dependence;
};

struct Record {
  std::vector<DrawRecord> draws;
  std::vector<CostRecord> costs;
  std::vector<LossRecord> losses;
  // Scalars of the value 0, which every backward pass starts from too: see `anchor_for_site`.
  std::vector<at::Tensor> anchors;

  std::vector<Observation> observations;
  // How many observations have been taken in: by any answer; by one about the posterior; and by
  // `log_marginal` with gradients on, whose last result had these sources.
  size_t observations_used = 0;
  size_t observations_in_posterior = 0;
  size_t observations_differentiated = 0;
  SourceSet in_marginal;
  std::vector<PlainMarginal> plain_marginals;
  // The sources of those that are in costs.
  SourceSet plain_in_costs;
  size_t marginalized = 0;
  // For each of the user's weighted plates that a cost has, the writes to its weights by then.
  std::map<uint64_t, std::pair<Plate, int64_t>> weighted;
  // The draws whose log-probability was taken without its score.
  SourceSet dropped_scores;
  // Reports that are due only if the graph is differentiated, by a number of `next_id`.
  std::map<uint64_t, Diagnostic> noted;
  // Values that a mask or a weight of 0 cleared in part, with what a report calls them. On the
  // CPU, only those that are not finite.
  std::vector<std::pair<std::string, at::Tensor>> cleared;

  // What follows from the draws, kept so that recording a cost need not go through them all: the
  // ancestries whose samples of weight 0 matter; the given draws by their plates; whether any draw
  // is scored, may be inner, or is a finite default; whether any minds at which time step a cost
  // comes; and whether any evidence has lanes.
  absl::flat_hash_set<uint64_t> probed;
  std::vector<std::pair<PlateSet, Dependence>> given;
  bool any_scored = false;
  bool any_inner = false;
  bool any_finite_default = false;
  bool evidence_has_lanes = false;
  bool times_costs = false;

  void note(Diagnostic diagnostic) { noted.emplace(next_id(), std::move(diagnostic)); }
};

}  // namespace aleator::internal
