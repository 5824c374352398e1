// The questions that a graph answers from its evidence.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/host.h"
#include "aleator/stochastic/distributions/categorical.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/graph.h"
#include "aleator/stochastic/internal/inference/filter.h"
#include "aleator/stochastic/internal/inference/posterior.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/messages/combinations.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"
#include "aleator/stochastic/internal/record/draw_handle.h"
#include "aleator/stochastic/internal/record/graph_state.h"
#include "aleator/wrapper/tracked/interface/jumps.h"

namespace aleator::internal {
namespace {

constexpr Range kLogWeight{-kInf, kInf, true, false, false, "be finite or -inf"};

// Moves all the evidence to the newest lanes that any of it has.
void follow_lanes(GraphState& graph, const char* operation) {
  if (!graph.evidence_has_lanes) return;
  PlateSet lanes;
  for (const Observation& seen : graph.observations)
    lanes.add_newest(plates_of(seen.log_weight).where(&is_lanes), operation);
  if (graph.marginalized > 0) {
    const PlateSet& plates =
        std::ranges::find_if(graph.draws, &DrawRecord::is_marginalized)->plates;
    check_combination(
        operation, "",
        {Combination::Action::kAskEvidence, lanes.with_new(plates[plates.size() - 1], operation)});
  }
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
    TORCH_CHECK(!graph.owner->checkpoints().is_repeating(), operation,
                ": a checkpoint cannot repeat this call; make it outside the checkpoint");
    graph.check_sound();
    graph.owner->checkpoints().expect_repeat();
    follow_lanes(graph, operation);
    graph.observations_used = graph.observations.size();
  }

  Query query(Semiring semiring) const {
    const auto is_data = [owner = graph_->owner.get()](const Plate& plate) {
      return !is_of_samples(plate) && !owner->owns(plate);
    };
    return {semiring, operation_, graph_->owner->max_elements(), {}, is_data};
  }

  // Of a posterior, given these `wanted` draws.
  Evidence evidence(Semiring semiring, c10::ArrayRef<Plate> wanted) const {
    return for_posterior({*graph_, wanted, query(semiring)});
  }

  Evidence for_posterior(Evidence evidence) const {
    check_numbers(evidence);
    evidence.check_possible(operation_);
    graph_->observations_in_posterior = graph_->observations.size();
    return evidence;
  }

  void check_numbers(const Evidence& evidence) const {
    // On a device, the cost that comes of it is checked.
    if (evidence.log_weight.table.is_cpu() && !always_in(evidence.log_weight.table, kLogWeight)) {
      for (const Observation& seen : graph_->observations) {
        TORCH_CHECK(always_in(physical_of(seen.log_weight), kLogWeight), operation_,
                    ": the evidence '", seen.name,
                    "' is NaN or +inf for some sample; if it is padding, give it under a mask");
      }
    }
  }

  std::vector<Plate> marginalized() const {
    std::vector<Plate> plates;
    for (const DrawRecord& draw : graph_->draws) {
      if (draw.is_marginalized()) plates.push_back(draw.plates[draw.plates.size() - 1]);
    }
    TORCH_CHECK(!plates.empty(), operation_,
                ": no draw was marginalized; give Marginalize to graph.sample");
    return plates;
  }

  at::Tensor returns(at::Tensor result) { return scope_.returns(std::move(result)); }

  Graph::Outcomes returns(const JointOutcome& outcome, bool was_drawn) {
    Graph::Outcomes outcomes;
    std::vector<at::Tensor> all;
    for (const DrawRecord& draw : graph_->draws) {
      if (!draw.is_marginalized()) continue;
      all.push_back(outcome.of(draw.made.value, was_drawn));
      outcomes[draw.name].push_back(all.back());
    }
    scope_.returns(all);
    return outcomes;
  }

 private:
  GraphState* graph_;
  const char* operation_;
  DrawOwner::Use use_;
  IgnoreJumps trusted_;
  FunctionScope scope_;
};

// The logarithm of a probability that is exactly 0 passes no derivative on.
void check_zeros(GraphState& graph, const Evidence& evidence) {
  std::vector<at::Tensor> tables;
  const auto add = [&](const at::Tensor& p) {
    if (p.defined() && !known_in(p, kPositive))
      tables.push_back(p.flatten().to(evidence.log_weight.table.options()));
  };
  for (const Plate& plate : evidence.variables) {
    if (conditional_of(plate)->may_be_zero) add(physical_of(plate.weights()));
  }
  for (const Observation& seen : graph.observations) add(seen.with_zeros);
  if (tables.empty()) return;
  const at::Tensor all = at::cat(tables);
  if (always_in(all, kPositive)) return;
  const at::Tensor zeros = all.where(all.eq(0), 0);
  bool is_lost = false;
  if (may_be_recomputed()) {
    graph.owner->assume_constant(zeros);
  } else {
    host.wait([&] { is_lost = has_nonzero_derivative(zeros); });
  }
  if (is_lost) graph.owner->report({&kImpossibleOutcome, "log_marginal"});
}

void check_summed(GraphState& graph, const Dependence& dependence) {
  if (!graph.any_finite_default) return;
  for_each_source(without_tags(dependence.sources()), [&](const Source& source) {
    if (const DrawRecord& draw = graph.draws[source.index]; draw.is_finite_default)
      graph.owner->report({&kSampledInMarginal, "log_marginal", {draw.name}});
  });
}

// Whether nothing is left of it to track, once the marginalized draws are summed out.
bool is_settled(const Dependence& dependence) {
  return !dependence.is_random() && !dependence.varies() && !dependence.jumps() &&
         !dependence.doubts() && !any_source(dependence.sources(), [](const Source& source) {
           return !source.owner && !source.is_mark && source.index != kEvidenceTag;
         });
}

// Serves `posterior` until the next marginalized draw or observation.
struct KnownMarginals {
  std::optional<Marginals> marginals;
  std::tuple<size_t, size_t, bool> as_of;
  Filter filter;
};

}  // namespace
}  // namespace aleator::internal

namespace aleator {

using namespace internal;

at::Tensor Graph::log_marginal() {
  GraphState& graph = state();
  Question question(graph, "log_marginal", "aleator::log_marginal");
  const Evidence evidence(graph, {}, question.query(Semiring::kLogSum));
  question.check_numbers(evidence);
  const Factor& total = evidence.log_weight;
  const Dependence& dependence = evidence.dependence;
  check_summed(graph, dependence);
  if (is_variable(total.table)) check_zeros(graph, evidence);
  if (at::GradMode::is_enabled()) {
    graph.observations_differentiated = graph.observations.size();
    graph.in_marginal = dependence.sources();
  }
  at::Tensor result = total.table.clone();
  if (!total.plates.empty() || !is_settled(dependence))
    return question.returns(fresh_result(std::move(result), total.plates, dependence));
  graph.plain_marginals.push_back({result.grad_fn(), dependence});
  return question.returns(std::move(result));
}

at::Tensor Graph::posterior(const at::Tensor& z) {
  GraphState& graph = state();
  Question question(graph, "posterior", "aleator::posterior");
  const std::optional<Plate> plate = handle_of(z, *graph.owner, "posterior").own_plate;
  TORCH_CHECK(plate && is_conditional(*plate),
              "posterior: z was not marginalized; draw it with Marginalize");
  auto& [marginals, as_of, filter] = graph.shared_as<KnownMarginals>();
  const std::tuple now(graph.marginalized, graph.observations.size(), at::GradMode::is_enabled());
  if (marginals && as_of != now) {
    marginals.emplace(
        question.for_posterior(filter.evidence(graph, *plate, question.query(Semiring::kLogSum))));
  } else if (!marginals || !marginals->has(*plate)) {
    filter.keep(*plate);
    std::vector<Plate> wanted = question.marginalized();
    wanted.push_back(*plate);
    marginals.emplace(question.evidence(Semiring::kLogSum, wanted));
  }
  as_of = now;
  return question.returns(marginals->of(*plate));
}

Graph::Outcomes Graph::decode() {
  GraphState& graph = state();
  // The likeliest outcome jumps with the evidence, and with the draws' probabilities.
  Dependence dependence;
  std::vector<at::Tensor> tables;
  for (const Observation& seen : graph.observations) {
    dependence.add(seen.dependence);
    tables.push_back(seen.log_weight);
  }
  for (const DrawRecord& draw : graph.draws) {
    if (!draw.is_marginalized()) continue;
    const Conditional& link = *conditional_of(draw.plates[draw.plates.size() - 1]);
    dependence.add(link.dependence);
    tables.push_back(link.log_probabilities);
  }
  note_jump("decode", tables, dependence);

  Question question(graph, "decode", "aleator::decode");
  const JointOutcome outcome = [&] {
    const at::NoGradGuard no_grad;
    Evidence evidence = question.evidence(Semiring::kMax, question.marginalized());
    evidence.dependence.add_jumps(dependence.jumps());
    return JointOutcome(evidence, [](const at::Tensor& logits, const std::string& /*name*/) {
      return logits.argmax(0);
    });
  }();
  return question.returns(outcome, /*was_drawn=*/false);
}

Graph::Outcomes Graph::sample_posterior() {
  GraphState& graph = state();
  Question question(graph, "sample_posterior", "aleator::sample_posterior");
  const auto draw = [&](const at::Tensor& logits, const std::string& name) {
    const Categorical given_evidence = Categorical::from_logits(logits);
    const ScoreFunction estimator;
    const size_t place = graph.draws.size();
    const OutsideCheckpoint outside(may_be_recomputed());
    at::Tensor drawn =
        graph.run({SiteKind::kDraw, name + " | evidence", &given_evidence, &estimator});
    // Most such draws are only looked at, which is no cause for a report.
    if (place < graph.draws.size()) graph.draws.back().route = Route::kNone;
    return drawn;
  };
  const JointOutcome outcome(question.evidence(Semiring::kLogSum, question.marginalized()), draw);
  return question.returns(outcome, /*was_drawn=*/true);
}

}  // namespace aleator
