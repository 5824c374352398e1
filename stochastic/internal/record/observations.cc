// The rules by which a graph records its evidence.
#include <ATen/core/grad_mode.h>
#include <c10/util/accumulate.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/record/masks.h"
#include "aleator/stochastic/internal/record/recorder.h"
#include "aleator/wrapper/tracked/interface/jumps.h"

namespace aleator::internal {
namespace {

// Each of a column of values against each of a row of parameters is a common slip.
void check_observed_shape(DrawOwner& owner, const Site& site) {
  const Distribution& distribution = site.distribution();
  const at::Tensor& value = site.value();
  const c10::DimVector shape = site.draw_shape();
  const auto table = [&] { return plate_table(tensors_of(distribution, {}, {{"value", value}})); };
  const std::optional<c10::DimVector> both = broadcast(shape, value.sizes());
  TORCH_CHECK(both && c10::multiply_integers(*both) == value.numel(), "observe '", site.name(),
              "': value has the shape ", value.sizes(), ", but a draw of this ",
              distribution.name(), " has ", at::IntArrayRef(shape),
              "; hide the same dimensions of both as plates, with independent(), or expand value",
              table());
  if (value.dim() <= std::ssize(shape)) return;
  for (const at::Tensor& parameter : distribution.parameters()) {
    for (const Plate& plate : plates_of(parameter)) {
      if (is_of_samples(plate) || plate.size() < 2 || value.size(0) != plate.size() ||
          plates_of(value).contains(plate))
        continue;
      owner.report({&kObservesAll,
                    call_named("observe", site.name()),
                    {c10::str(plate), c10::str(plate.size())},
                    table()});
    }
  }
}

// A marginalized draw above the evidence must have its plates of data, or be shared on purpose.
void check_shared(GraphState& graph, const std::string& where, const PlateSet& plates) {
  const PlateSet data = with_contexts(plates).where(
      [&](const Plate& plate) { return plate.size() > 1 && graph.owner->is_data(plate); });
  if (data.empty()) return;
  struct Checked : absl::flat_hash_map<uint64_t, PlateSet> {};
  auto& checked = graph.shared_as<Checked>();
  for (c10::SmallVector<Plate, 4> pending(plates.begin(), plates.end()); !pending.empty();) {
    const Plate plate = pending.pop_back_val();
    const Conditional* link = conditional_of(plate);
    if (link == nullptr || checked[plate.id()].includes(data)) continue;
    const PlateSet lacking = data.without(link->table->context);
    if (!lacking.empty() && !is_merged(plate) && !link->is_shared_on_purpose)
      graph.owner->report(
          {&kSharedDraw, where, {plate.name(), c10::str(lacking[0]), "marginalized"}});
    checked[plate.id()].add(data, "observe");
    pending.append(parents_of(plate).begin(), parents_of(plate).end());
  }
}

// Undefined unless the evidence rules an outcome out by a probability that may have a derivative.
at::Tensor probabilities_with_zeros(const Site& site, const at::Tensor& log_weight) {
  if (!is_variable(log_weight) || plates_of(log_weight).find(&is_conditional) == nullptr ||
      !has_plain_probs(site.family()) || always_in(log_weight, kFinite))
    return {};
  const AsComponents mixture;
  const at::Tensor value = site.mask().defined()
                               ? padded_from_support(site.value(), site.mask(), site.family())
                               : site.value();
  return physical_of(masked(site.family().prob(value), site.mask()));
}

// A value that some outcomes or particles rule out has probability 0 for those, as in any mixture.
bool has_components(const Site& site) {
  return std::ranges::any_of(site.family().parameters(), [](const at::Tensor& t) {
    return plates_of(t).find(&is_of_samples) != nullptr;
  });
}

// A log-likelihood jumps where the value crosses an end of the support. A sum over outcomes or
// particles takes in the -inf beyond it, so nothing else would show that.
void note_jump_at_edge(const Site& site, Observation& seen) {
  const Distribution& distribution = site.distribution();
  if (!seen.dependence.is_random() || (!has_components(site) && distribution.validate_args()) ||
      distribution.support_kind() != SupportKind::kBounded)
    return;
  std::vector<at::Tensor> operands;
  if (distribution.has_moving_support()) operands = distribution.parameters();
  if (is_variable(site.value()) && !always_in(seen.log_weight, kFinite))
    operands.push_back(site.value());
  if (operands.empty()) return;
  Dependence moved;
  for (const at::Tensor& operand : operands) moved.add(dependence_of(operand));
  note_jump("the edge of " + distribution.name() + "'s support", operands, moved);
  seen.dependence.add_jumps(moved.jumps());
}

at::Tensor log_likelihood(GraphState& graph, const Site& site) {
  check_observed_shape(*graph.owner, site);
  const AsComponents mixture(has_components(site));
  const at::Tensor mask = site.mask().defined() ? without_dependence(site.mask()) : at::Tensor();
  return showing_plates(
      [&] { return log_prob_under(mask, site.family(), site.value(), "observe", site.name()); },
      [&] { return tensors_of(site.distribution(), mask, {{"value", site.value()}}); });
}

at::Tensor log_factor(GraphState& graph, const Site& site) {
  const at::Tensor& log_weight = site.value();
  TORCH_CHECK(log_weight.is_floating_point(), "factor '", site.name(),
              "': log_weight must be floating-point, but is ", log_weight.scalar_type(),
              "; to require a condition, give condition.log()");
  TORCH_CHECK(log_weight.numel() == 1, "factor '", site.name(),
              "': log_weight must be one scalar for each sample, but has the shape ",
              log_weight.sizes(), "; sum() it, or hide a batch dimension with independent()",
              plate_table({{"log_weight", log_weight}}));
  at::Tensor copy = at_least_float(log_weight).sum();
  graph.note_cleared("the evidence", site.name(), copy);
  return copy;
}

}  // namespace

at::Tensor record_observation(GraphState& graph, const Site& site) {
  const std::string& name = site.name();
  const char* operation = operation_of(site.state());
  const bool is_factor = !site.has_distribution();
  Observation seen{name, is_factor ? "" : site.distribution().name()};
  {
    const IgnoreJumps trusted;
    FunctionScope scope(is_factor ? "aleator::factor" : "aleator::observe", [&] {
      using Arguments = FunctionScope::Arguments;
      return is_factor ? Arguments{{"name", name}, {"log_weight", site.value()}}
                       : Arguments{{"name", name},
                                   {"distribution", seen.distribution},
                                   {"parameters", site.distribution().parameters()},
                                   {"value", site.value()}};
    });
    check_readable(site.value(), operation);
    const at::Tensor log_weight =
        at_least_float(is_factor ? log_factor(graph, site) : log_likelihood(graph, site));
    seen.dependence = dependence_of(log_weight);
    seen.log_weight =
        scope.returns(graph.apply_mask(site, without_dependence(log_weight), seen.dependence));
    if (!is_factor) seen.with_zeros = probabilities_with_zeros(site, seen.log_weight);
  }
  if (!is_factor) note_jump_at_edge(site, seen);
  graph.check_own(seen.dependence, operation, name);
  if (graph.marginalized > 0)
    check_shared(graph, call_named(operation, name), plates_of(seen.log_weight));
  graph.owner->note_in_loop(name, dependence_of(site.mask()).sources());
  graph.evidence_has_lanes |= has_lanes(plates_of(seen.log_weight));
  seen.made_with_grad = at::GradMode::is_enabled();
  if (graph.owner->checkpoints().in_function())
    graph.note({&kEvidenceInFunction, call_named(operation, name)});
  if (site.mask().defined()) seen.mask = without_dependence(site.mask());
  seen.tag = make_source(name, nullptr, kEvidenceTag);
  seen.dependence.add(Dependence(seen.tag));
  graph.observations.push_back(std::move(seen));
  // The model may write to a draw, and `log_prob` has saved the original.
  if (!site.is_drawn()) return site.value();
  return with_unrounded(site.value(), [](const at::Tensor& t) { return t.clone(); });
}

}  // namespace aleator::internal
