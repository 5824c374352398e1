// The questions that a graph answers from its evidence.
#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/categorical.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/graph.h"
#include "aleator/stochastic/internal/inference/filter.h"
#include "aleator/stochastic/internal/inference/particle_filter.h"
#include "aleator/stochastic/internal/inference/posterior.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/messages/combinations.h"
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

// Whether nothing is left of it to track, once the marginalized draws are summed out.
bool is_settled(const Dependence& dependence) {
  return !dependence.is_random() && !dependence.varies() && !dependence.jumps() &&
         !dependence.doubts() && !any_source(dependence.sources(), [](const Source& source) {
           return !source.owner && !source.is_mark && source.index != kEvidenceTag;
         });
}

// A filter's answer has its draws' gradient in itself, so it shows only the tags.
Dependence tags_of(const Dependence& dependence) {
  return Dependence(subtract(dependence.sources(), without_tags(dependence.sources())));
}

// A call that reads all the evidence so far.
class Question {
 public:
  Question(GraphState& graph, const char* operation, const char* traced_as,
           const at::Tensor& value = {})
      : graph_(&graph),
        operation_(operation),
        use_(*graph.owner, operation),
        scope_(traced_as, [&] {
          std::vector<at::Tensor> values;
          // A loop may ask for a mean at each step, so that shows only the evidence that is new.
          const size_t first = value.defined() ? graph.observations_used : 0;
          for (const Observation& seen : c10::ArrayRef(graph.observations).slice(first))
            values.push_back(seen.log_weight);
          FunctionScope::Arguments arguments{{"evidence", values}};
          if (value.defined()) arguments.emplace_back("value", value);
          return arguments;
        }) {
    TORCH_CHECK(!graph.owner->checkpoints().is_repeating(), operation,
                ": a checkpoint cannot repeat this call; make it outside the checkpoint");
    graph.check_sound();
    graph.owner->checkpoints().expect_repeat();
    follow_lanes(graph, operation);
    graph.observations_used = graph.observations.size();
  }

  Query query(Semiring semiring) const { return query_of(*graph_, semiring, operation_); }

  // For the questions that need the marginalized draws of every step.
  void refuse_particle_filter() const {
    TORCH_CHECK(!ParticleFilter::of(*graph_).answers(operation_), operation_,
                ": it does not weigh the particles of a filter; use expect(), as in "
                "expect(z == 1), or expect(stack(states)) for the smoothed means");
  }

  // Of a posterior, given these `wanted` draws.
  Evidence evidence(Semiring semiring, c10::ArrayRef<Plate> wanted) const {
    return for_posterior({*graph_, graph_->observations, wanted, query(semiring)});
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

  // A copy of `value` that has the dependence `shown`. If that is less than `all`, as it is for a
  // plain tensor, a cost finds the rest through autograd's graph.
  at::Tensor returns(const at::Tensor& value, const Dependence& shown, const Dependence& all) {
    at::Tensor copy = physical_of(value).clone(at::MemoryFormat::Contiguous);
    const bool is_plain = plates_of(value).empty() && is_settled(shown);
    if (is_plain || shown != all) graph_->plain_marginals.push_back({copy.grad_fn(), all});
    return returns(is_plain ? std::move(copy)
                            : fresh_result(std::move(copy), plates_of(value), shown));
  }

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

void check_summed(GraphState& graph, const Dependence& dependence) {
  if (!graph.any_finite_default) return;
  for_each_source(without_tags(dependence.sources()), [&](const Source& source) {
    if (const DrawRecord& draw = graph.draws[source.index]; draw.is_finite_default)
      graph.owner->report({&kSampledInMarginal, "log_marginal", {draw.name}});
  });
}

// Serves `posterior` and `expect` until the next marginalized draw or observation.
class KnownMarginals {
 public:
  Marginals& with(GraphState& graph, const Question& question, const PlateSet& variables) {
    const std::tuple now(graph.marginalized, graph.observations.size(), at::GradMode::is_enabled());
    const Query query = question.query(Semiring::kLogSum);
    if (marginals_ && as_of_ != now) {
      marginals_.emplace(
          question.for_posterior(filter_.evidence(graph, variables[variables.size() - 1], query)));
      as_of_ = now;
    }
    if (marginals_ && marginals_->has(variables)) return *marginals_;
    std::vector<Plate> wanted = question.marginalized();
    for (const Plate& variable : variables) {
      filter_.keep(variable);
      wanted.push_back(variable);
    }
    std::vector<Observation> observations = graph.observations;
    if (variables.size() > 1) observations.push_back(joining(variables));
    marginals_.emplace(question.for_posterior({graph, observations, wanted, query}));
    as_of_ = now;
    return *marginals_;
  }

 private:
  std::optional<Marginals> marginals_;
  std::tuple<size_t, size_t, bool> as_of_;
  Filter filter_;
};

}  // namespace
}  // namespace aleator::internal

namespace aleator {

using namespace internal;

at::Tensor Graph::resample(const ResampleOptions& options) {
  GraphState& graph = state();
  TORCH_CHECK(options.below >= 0 && options.below <= 1,
              "resample: below is a share of the particles, so it must lie in [0, 1], but is ",
              options.below);
  TORCH_CHECK(options.discount >= 0 && options.discount <= 1,
              "resample: discount must lie in [0, 1], but is ", options.discount);
  TORCH_CHECK(!may_be_recomputed() && !graph.owner->checkpoints().in_function(),
              "resample: a checkpoint cannot repeat this call; make it outside the checkpoint");
  const DrawOwner::Use use(*graph.owner, "resample");
  graph.check_sound();
  const IgnoreJumps trusted;
  FunctionScope scope("aleator::resample", [&] {
    return FunctionScope::Arguments{{"below", options.below}, {"discount", options.discount}};
  });
  return scope.returns(ParticleFilter::of(graph).resample(options.below, options.discount));
}

at::Tensor Graph::log_marginal() {
  GraphState& graph = state();
  Question question(graph, "log_marginal", "aleator::log_marginal");
  const auto note_differentiated = [&](const Dependence& dependence) {
    if (!at::GradMode::is_enabled()) return;
    graph.observations_differentiated = graph.observations.size();
    graph.in_marginal = dependence.sources();
  };
  if (ParticleFilter& filter = ParticleFilter::of(graph); filter.answers("log_marginal")) {
    const auto [value, dependence] = filter.log_marginal();
    note_differentiated(dependence);
    return question.returns(value, tags_of(dependence), dependence);
  }
  const Evidence evidence(graph, graph.observations, {}, question.query(Semiring::kLogSum));
  question.check_numbers(evidence);
  check_summed(graph, evidence.dependence);
  check_zeros(graph, evidence, graph.observations);
  note_differentiated(evidence.dependence);
  return question.returns(evidence.log_weight.tensor(), evidence.dependence, evidence.dependence);
}

at::Tensor Graph::expect(const at::Tensor& value) {
  GraphState& graph = state();
  check_readable(value, "expect");
  Question question(graph, "expect", "aleator::expect", value);
  Dependence own = dependence_of(value);
  graph.check_own(own, "expect", "value");
  if (ParticleFilter& filter = ParticleFilter::of(graph); filter.answers("expect", value)) {
    const auto [mean, all] = filter.expect(value);
    graph.observations_in_posterior = graph.observations.size();
    // What may have lost the value's gradient is judged only if a cost comes of the mean.
    const bool is_sound = !own.jumps() && !own.paths().lost() && !own.doubts();
    return question.returns(mean, is_sound ? tags_of(all) : all, all);
  }
  const PlateSet variables = plates_of(value).where(&is_summed_out);
  if (variables.empty()) {
    TORCH_CHECK(!own.is_random(),
                "expect: value depends on sampled draws alone, whose posterior takes a particle "
                "filter; make the graph with several particles, and add no cost on them; to "
                "average samples as they were drawn, use mean() or average()");
    const bool is_whole = at::isIntegralType(value.scalar_type(), /*includeBool=*/true);
    return question.returns(is_whole ? value.to(c10::get_default_dtype()) : value, own, own);
  }
  Marginals& marginals = graph.shared_as<KnownMarginals>().with(graph, question, variables);
  mix_inner_draws(own, graph);
  own.add(marginals.dependence());
  return question.returns(marginals.mean_of(value), own, own);
}

at::Tensor Graph::posterior(const at::Tensor& z) {
  GraphState& graph = state();
  Question question(graph, "posterior", "aleator::posterior");
  question.refuse_particle_filter();
  const std::optional<Plate> plate = handle_of(z, *graph.owner, "posterior").own_plate;
  TORCH_CHECK(plate && is_conditional(*plate),
              "posterior: z was not marginalized; draw it with Marginalize");
  const PlateSet only = PlateSet().with_new(*plate, "posterior");
  return question.returns(graph.shared_as<KnownMarginals>().with(graph, question, only).of(*plate));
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
  question.refuse_particle_filter();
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
  question.refuse_particle_filter();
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
