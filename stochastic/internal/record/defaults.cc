#include "aleator/stochastic/internal/record/defaults.h"

#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/function.h>

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/internal/record/draw_handle.h"
#include "aleator/stochastic/internal/record/recorder.h"

namespace aleator::internal {
namespace {

template <class Kind>
class ByDefault final : public Estimator {
 public:
  std::string name() const override { return name_; }
  Guarantee guarantee() const override { return kind_.guarantee(); }
  Draw draw(const Site& site) const override {
    site.state().drawing->is_default = true;
    return kind_.draw(site);
  }

 private:
  Kind kind_;
  std::string name_ = kind_.name();
};

at::Tensor log_prob_held_fixed(const Undecided& draw) {
  const NoValidation own_draw;
  const Unrounded precise;
  if (draw.latent.defined())
    return at_least_float(draw.distribution->log_prob_at(draw.latent)).sum();
  const at::Tensor fixed = held_fixed(*draw.distribution, draw.value);
  return at_least_float(draw.distribution->log_prob(fixed)).sum();
}

}  // namespace

const Estimator& default_estimator(const Distribution& distribution) {
  static const Estimator* const pathwise = new ByDefault<Pathwise>();
  static const Estimator* const score_function = new ByDefault<ScoreFunction>();
  return Pathwise::fits(distribution) ? *pathwise : *score_function;
}

const char* why_not_scored(const DrawRecord& draw) {
  if (!draw.undecided) return "draw with ScoreFunction, if its support is fixed";
  const Undecided& kept = *draw.undecided;
  if (kept.distribution->has_moving_support())
    return "its support moves with its parameters, which a score cannot follow either, so draw "
           "from a family with a fixed support";
  if (versions_of(*kept.distribution) != kept.versions)
    return "a parameter has been written to since, so it is too late to score it; draw with "
           "ScoreFunction";
  return nullptr;
}

void score_after_all(GraphState& graph, size_t index, const std::string& jump) {
  DrawRecord& draw = graph.draws[index];
  if (!draw.undecided) return;
  const at::AutoGradMode with_gradient(true);
  const OutsideCheckpoint outside(may_be_recomputed());
  const IgnoreJumps trusted;
  const Undecided& kept = *draw.undecided;
  const at::Tensor log_prob = log_prob_held_fixed(kept);
  for (const NodePtr& gate : kept.gates) {
    for (torch::autograd::Edge& edge : gate->next_edges()) edge = {};
  }
  if (graph.particles && draw.plates.contains(*graph.particles))
    draw.made.baseline = OtherSamples{{*graph.particles}, draw.name};
  if (kept.distribution->has_kink()) draw.limit = OrderLimit::kKink;
  draw.estimator = "ScoreFunction";
  draw.route = Route::kScore;
  draw.node = kept.gates[0];
  draw.scored_for = jump;
  draw.undecided.reset();
  set_log_prob(graph, draw, log_prob);
  graph.any_scored = true;
  graph.owner->note_rescored(draw.plates);
}

}  // namespace aleator::internal
