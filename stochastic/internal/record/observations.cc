// The rules by which a graph records its evidence.
#include <c10/util/accumulate.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/record/masks.h"
#include "aleator/stochastic/internal/record/recorder.h"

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

at::Tensor log_likelihood(GraphState& graph, const Site& site) {
  check_observed_shape(*graph.owner, site);
  // A value that some outcomes rule out has probability 0 for those, as in any mixture.
  const auto is_marginalized = [](const at::Tensor& t) {
    return plates_of(t).find(&is_conditional) != nullptr;
  };
  const AsComponents mixture(std::ranges::any_of(site.family().parameters(), is_marginalized));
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
  }
  graph.check_own(seen.dependence, operation, name);
  if (graph.owner->checkpoints().in_function())
    graph.note({&kEvidenceInFunction, call_named(operation, name)});
  if (site.mask().defined()) seen.mask = without_dependence(site.mask());
  seen.tag = make_source(name);
  seen.dependence.add(Dependence(seen.tag));
  graph.observations.push_back(std::move(seen));
  // The model may write to a draw, and `log_prob` has saved the original.
  return site.is_drawn() ? site.value().clone() : site.value();
}

}  // namespace aleator::internal
