#include "aleator/stochastic/internal/inference.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/categorical.h"
#include "aleator/stochastic/distributions/internal/family.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/internal/draw_handle.h"
#include "aleator/stochastic/internal/site_tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

namespace aleator::internal {
namespace {

constexpr Range kLogWeight{-kInf, kInf, true, false, false, "be finite or -inf"};

// `log_weight` returns a scalar for each sample that nobody else has.
void add_observation(GraphState& graph, const char* operation, Observation observation,
                     c10::function_ref<at::Tensor()> log_weight) {
  const std::string& name = observation.name;
  graph.check_open(operation, name);
  std::optional<OutsideCheckpoint> outside;
  if (may_be_recomputed()) {
    outside.emplace();
    graph.recomputation.expect();
  }
  at::Tensor value = at_least_float(log_weight());
  Dependence dependence = dependence_of(value);
  value = without_dependence(value);
  if (graph.masks.alive().defined()) value = graph.apply_mask(operation, name, value, dependence);
  graph.check_own(dependence, operation, name);
  if (graph.recomputation.in_function()) {
    graph.law.defer(c10::str(operation, " '", name,
                             "': it was called inside a reentrant checkpoint, so its gradient is "
                             "lost; checkpoint with use_reentrant=False"));
  }
  observation.tag = make_source(name);
  dependence.add(Dependence(observation.tag));
  observation.log_weight = std::move(value);
  observation.mask = graph.masks.alive();
  observation.dependence = std::move(dependence);
  graph.observations.push_back(std::move(observation));
  graph.marginals.reset();
}

// Each of a column of values against each of a row of parameters is a common slip.
void check_observed_shape(const GraphState& graph, const Distribution& distribution,
                          const at::Tensor& value, const std::string& name) {
  c10::DimVector shape(distribution.batch_shape());
  shape.append(distribution.event_shape().begin(), distribution.event_shape().end());
  const std::optional<c10::DimVector> both = broadcast(shape, value.sizes());
  TORCH_CHECK(both && c10::multiply_integers(*both) == value.numel(), "observe '", name,
              "': value has the shape ", value.sizes(), ", but a draw of this ",
              distribution.name(), " has ", at::IntArrayRef(shape),
              "; hide the same dimensions of both as plates, with independent(), or expand value",
              plate_table(tensors_of(distribution, {}, {{"value", value}})));
  if (value.dim() <= std::ssize(shape)) return;
  for (const at::Tensor& parameter : distribution.parameters()) {
    for (const Plate& plate : plates_of(parameter)) {
      if (!state_of(plate).of_data || plate.size() < 2 || value.size(0) != plate.size() ||
          plates_of(value).contains(plate))
        continue;
      graph.owner->warn("observed" + name,
                        c10::str("observe '", name, "': each index of the plate ", plate,
                                 " observes all ", plate.size(),
                                 " values; hide their first dimension as that plate, with "
                                 "independent(), or expand() them along it",
                                 plate_table(tensors_of(distribution, {}, {{"value", value}}))));
    }
  }
}

// Moves all the evidence to the newest lanes that any of it has.
void follow_lanes(GraphState& graph, const char* operation) {
  PlateSet lanes;
  for (const Observation& seen : graph.observations)
    lanes.add_newest(plates_of(seen.log_weight).where(&is_lanes), operation);
  if (lanes.empty()) return;
  const auto marginalized = std::ranges::find_if(
      graph.draws, [](const DrawRecord& draw) { return draw.outcomes.defined(); });
  TORCH_CHECK(marginalized == graph.draws.end(), operation,
              ": the evidence depends on a draw made ",
              "with Coupled, beside the marginalized draw '", marginalized->name,
              "'; make that first draw with ScoreFunction or Marginalize");
  const at::AutoGradMode keep_history(true);
  for (Observation& seen : graph.observations) {
    seen.log_weight = follow(seen.log_weight, lanes);
    seen.mask = follow(seen.mask, lanes);
  }
}

// A call that reads all the evidence so far.
class Question {
 public:
  Question(GraphState& graph, const char* operation, const char* traced_as)
      : graph_(&graph),
        operation_(operation),
        use_(*graph.owner, operation),
        scope_(traced_as, [&] {
          std::vector<at::Tensor> values;
          for (const Observation& seen : graph.observations) values.push_back(seen.log_weight);
          return FunctionScope::Arguments{{"evidence", values}};
        }) {
    TORCH_CHECK(!graph.recomputation.is_under_way(), operation,
                ": a checkpoint cannot repeat this call; make it outside the checkpoint");
    if (may_be_recomputed()) graph.recomputation.expect();
    follow_lanes(graph, operation);
    graph.observations_used = graph.observations.size();
  }

  // Without `wanted`, it leaves out the draws that no evidence depends on.
  Evidence evidence(Semiring semiring, c10::ArrayRef<Plate> wanted = {}) const {
    Evidence evidence(graph_->draws, graph_->observations, wanted,
                      {semiring, operation_, graph_->owner->max_elements()});
    // On a device, the cost that comes of it is checked.
    if (evidence.log_weight.table.is_cpu() && !always_in(evidence.log_weight.table, kLogWeight)) {
      for (const Observation& seen : graph_->observations) {
        TORCH_CHECK(always_in(physical_of(seen.log_weight), kLogWeight), operation_,
                    ": the evidence '", seen.name,
                    "' is NaN or +inf for some sample; if it is padding, give it under a mask");
      }
    }
    if (!wanted.empty()) evidence.check_possible(operation_);
    return evidence;
  }

  std::vector<Plate> marginalized() const {
    std::vector<Plate> plates;
    for (const DrawRecord& draw : graph_->draws) {
      if (draw.outcomes.defined()) plates.push_back(draw.plates[draw.plates.size() - 1]);
    }
    TORCH_CHECK(!plates.empty(), operation_,
                ": no draw was marginalized; give Marginalize to graph.sample");
    return plates;
  }

  at::Tensor returns(at::Tensor result) { return scope_.returns(std::move(result)); }

  Outcomes returns(const JointOutcome& outcome, bool was_drawn) {
    Outcomes outcomes;
    std::vector<at::Tensor> all;
    for (const DrawRecord& draw : graph_->draws) {
      if (!draw.outcomes.defined()) continue;
      all.push_back(outcome.of(draw.outcomes, was_drawn));
      outcomes[draw.name].push_back(all.back());
    }
    scope_.returns(all);
    return outcomes;
  }

 private:
  GraphState* graph_;
  const char* operation_;
  DrawOwner::Use use_;
  FunctionScope scope_;
};

}  // namespace

void observe(GraphState& graph, const std::string& name, const Distribution& distribution,
             const at::Tensor& value) {
  if (graph.recomputation.is_under_way()) return;
  const DrawOwner::Use use(*graph.owner, "observe");
  TORCH_CHECK(value.defined(), "observe '", name, "': value is undefined");
  FunctionScope scope("aleator::observe", [&] {
    return FunctionScope::Arguments{{"name", name},
                                    {"distribution", distribution.name()},
                                    {"parameters", distribution.parameters()},
                                    {"value", value}};
  });
  check_readable(value, "observe");
  check_observed_shape(graph, distribution, value, name);
  const Distribution* plainest = &distribution;
  while (const Distribution* plainer = plainest->equivalent()) plainest = plainer;
  // A value that some outcomes rule out has probability 0 for those, as in any mixture.
  std::optional<AsComponents> mixture;
  for (const at::Tensor& parameter : plainest->parameters()) {
    if (!mixture && std::ranges::any_of(plates_of(parameter), &is_conditional)) mixture.emplace();
  }
  add_observation(graph, "observe", {name, distribution.name()}, [&] {
    return showing_plates(
        [&] {
          return log_prob_under(graph.masks.alive(), *plainest, value, "observe '" + name + "'");
        },
        [&] { return tensors_of(distribution, graph.masks.alive(), {{"value", value}}); });
  });
  scope.returns(graph.observations.back().log_weight);
}

void add_factor(GraphState& graph, const std::string& name, const at::Tensor& log_weight) {
  if (graph.recomputation.is_under_way()) return;
  const DrawOwner::Use use(*graph.owner, "factor");
  TORCH_CHECK(log_weight.defined(), "factor '", name, "': log_weight is undefined");
  FunctionScope scope("aleator::factor", [&] {
    return FunctionScope::Arguments{{"name", name}, {"log_weight", log_weight}};
  });
  check_readable(log_weight, "factor");
  TORCH_CHECK(log_weight.is_floating_point(), "factor '", name,
              "': log_weight must be floating-point, but is ", log_weight.scalar_type(),
              "; to require a condition, give condition.log()");
  TORCH_CHECK(log_weight.numel() == 1, "factor '", name,
              "': log_weight must be one scalar for each sample, but has the shape ",
              log_weight.sizes(), "; sum() it, or hide a batch dimension with independent()",
              plate_table({{"log_weight", log_weight}}));
  add_observation(graph, "factor", {name}, [&] {
    at::Tensor copy = at_least_float(log_weight).sum();
    graph.law.note_cleared("the evidence", name, copy);
    return copy;
  });
  scope.returns(graph.observations.back().log_weight);
}

at::Tensor log_marginal(GraphState& graph) {
  Question question(graph, "log_marginal", "aleator::log_marginal");
  const Evidence evidence = question.evidence(Semiring::kLogSum);
  const Factor& total = evidence.log_weight;
  return question.returns(fresh_result(total.table.clone(), total.plates, evidence.dependence));
}

at::Tensor posterior(GraphState& graph, const at::Tensor& z) {
  Question question(graph, "posterior", "aleator::posterior");
  const std::optional<Plate> plate = handle_of(z, *graph.owner, "posterior").own_plate;
  TORCH_CHECK(plate && is_conditional(*plate),
              "posterior: z was not marginalized; draw it with Marginalize");
  const bool with_gradients = at::GradMode::is_enabled();
  if (!graph.marginals || graph.marginals->second != with_gradients ||
      !graph.marginals->first.has(*plate)) {
    std::vector<Plate> wanted = question.marginalized();
    wanted.push_back(*plate);
    graph.marginals.emplace(Marginals(question.evidence(Semiring::kLogSum, wanted)),
                            with_gradients);
  }
  return question.returns(graph.marginals->first.of(*plate));
}

Outcomes decode(GraphState& graph) {
  Question question(graph, "decode", "aleator::decode");
  const JointOutcome outcome = [&] {
    const at::NoGradGuard no_grad;
    return JointOutcome(
        question.evidence(Semiring::kMax, question.marginalized()),
        [](const at::Tensor& logits, const std::string& /*name*/) { return logits.argmax(0); });
  }();
  return question.returns(outcome, /*was_drawn=*/false);
}

Outcomes sample_posterior(GraphState& graph) {
  Question question(graph, "sample_posterior", "aleator::sample_posterior");
  const JointOutcome outcome(question.evidence(Semiring::kLogSum, question.marginalized()),
                             [&](const at::Tensor& logits, const std::string& name) {
                               at::Tensor drawn =
                                   graph.sample(name + " | evidence",
                                                Categorical::from_logits(logits), ScoreFunction());
                               // Most are only looked at, which is then no cause for a warning.
                               graph.draws.back().route = Route::kNone;
                               return drawn;
                             });
  return question.returns(outcome, /*was_drawn=*/true);
}

void check_evidence_used(GraphState& graph, std::string_view operation) {
  if (graph.observations_used == graph.observations.size()) return;
  graph.owner->warn(
      "evidence",
      c10::str(operation, ": the evidence '", graph.observations[graph.observations_used].name,
               "' counts for nothing, since costs are not conditioned on it; add "
               "-log_marginal() as a cost, after the last observation"));
}

}  // namespace aleator::internal
