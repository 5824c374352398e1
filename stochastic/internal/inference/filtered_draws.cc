#include "aleator/stochastic/internal/inference/filtered_draws.h"

#include "aleator/stochastic/internal/objective/objective.h"

namespace aleator::internal {
namespace {

// A draw that was given for all the particles alike stays with the objective.
bool is_outside_filter(const GraphState& graph, const DrawRecord& draw) {
  return draw.given &&
         std::ranges::none_of(draw.plates, std::bind_front(&is_particles, std::cref(graph)));
}

// Null if a filter can take it.
const char* why_not_filtered(const GraphState& graph, const DrawRecord& draw) {
  const auto is_particle = std::bind_front(&is_particles, std::cref(graph));
  const auto adds_samples = [&](const Plate& plate) {
    return !is_particle(plate) && !is_conditional(plate) && !graph.owner->is_data(plate);
  };
  if (draw.given) return "which was made elsewhere";
  if (draw.plates.find(adds_samples) != nullptr || !draw.inexact.empty())
    return "which has samples of its own beside the particles";
  if (!draw.is_marginalized() && draw.plates.find(&is_conditional) != nullptr)
    return "which is sampled for each outcome of a marginalized draw";
  if (draw.made.correction || draw.rule() != nullptr)
    return "which needs costs of its own, as a control variate or a critic does";
  return draw.plates.find(is_particle) == nullptr ? "which all the particles share" : nullptr;
}

}  // namespace

bool is_particles(const GraphContext& graph, const Plate& plate) {
  return graph.particles && state_of(plate).ancestry == state_of(*graph.particles).ancestry;
}

bool has_particles(const GraphContext& graph, const at::Tensor& t) {
  return std::ranges::any_of(plates_of(t), std::bind_front(&is_particles, std::cref(graph)));
}

void check_not_summed_yet(const GraphContext& graph, const at::Tensor& t,
                          const std::string& where) {
  for (const Plate& plate : plates_of(t)) {
    if (is_conditional(plate) &&
        link_of(plate)->table->context.relative(*graph.particles) != nullptr)
      Diagnostic{&kAcrossResampling, where, {plate.name()}}.raise();
  }
}

FilteredDraws::FilteredDraws(GraphState& graph, const SourceSet& first) : graph_(&graph) {
  std::optional<PlateSet> common;
  for_each_source(without_tags(first), [&](const Source& source) {
    const DrawRecord& draw = graph.draws[source.index];
    if (is_outside_filter(graph, draw)) return;
    common = draw.unmixed_plates(source).where([&](const Plate& plate) {
      return common ? common->contains(plate) : graph.owner->is_data(plate);
    });
  });
  context_ = common.value_or(PlateSet());
}

void FilteredDraws::check(const Source& source, const PlateSet& joined,
                          const std::string& where) const {
  const DrawRecord& draw = graph_->draws[source.index];
  if (const char* reason = why_not_filtered(*graph_, draw))
    Diagnostic{&kBesideParticles, where, {draw.name, draw.estimator, reason}}.raise();
  if (is_mixed(source, *graph_->particles))
    Diagnostic{&kReducedParticles, where, {draw.name}}.raise();
  if (const PlateSet lacking = context_.without(draw.unmixed_plates(source)); !lacking.empty())
    Diagnostic{&kJoinedFilters, where, {draw.name, c10::str(lacking[0])}}.raise();
  const Plate* sharing = joined.find(
      [&](const Plate& plate) { return plate.size() > 1 && !draw.plates.contains(plate); });
  // torch's own samplers cannot say which plates share them.
  if (sharing != nullptr && !draw.states_plates && !draw.found.by_scope)
    graph_->owner->report({&kSharedDraw, where, {draw.name, c10::str(*sharing), "filter's"}});
  if (contains(graph_->dropped_scores, source))
    graph_->owner->report({&kDroppedScore, where, {draw.name}});
}

void FilteredDraws::take_score(DrawRecord& draw, std::vector<at::Tensor>& scores) const {
  if (!draw.log_prob().defined()) return;
  const at::Tensor log_prob = std::exchange(draw.made.log_prob, {});
  draw.made.baseline = nullptr;
  const PlateSet joined = plates_of(log_prob).without(context_).where(
      [&](const Plate& plate) { return !is_particles(*graph_, plate); });
  scores.push_back(summed_over(score_of(log_prob), {joined.begin(), joined.end()}));
}

std::vector<at::Tensor> FilteredDraws::take(const SourceSet& sources, const PlateSet& joined,
                                            const std::string& where) {
  std::vector<at::Tensor> scores;
  const auto take_one = [&](const Source& source) {
    DrawRecord& draw = graph_->draws[source.index];
    if (is_outside_filter(*graph_, draw)) return;
    check(source, joined, where);
    if (draw.undecided) undecided_.push_back(source.index);
    take_score(draw, scores);
  };
  for_each_source(without_tags(sources), take_one, &seen_);
  // A jump may have had a draw scored that was taken earlier. That is nearly always a recent one.
  for (size_t i = graph_->draws.size();
       std::ssize(rescored_) < graph_->owner->rescored() && i-- > 0;) {
    if (!graph_->draws[i].scored_for.empty() && rescored_.insert(i).second)
      take_score(graph_->draws[i], scores);
  }
  return scores;
}

void FilteredDraws::fix_estimators() {
  for (const size_t i : std::exchange(undecided_, {})) graph_->draws[i].undecided.reset();
}

}  // namespace aleator::internal
