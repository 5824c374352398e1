#include "aleator/stochastic/internal/inference/posterior.h"

#include <ATen/ops/zeros.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <ranges>

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {
namespace {

// A tracked vector over the joint indices of these variables, for each index of the other plates.
at::Tensor as_logits(const Factor& factor, const PlateSet& variables, Dependence dependence) {
  const PlateSet others = factor.plates.without(variables);
  const at::Tensor rows = grouped(factor.table, factor.plates, {&others, &variables});
  return make_tracked(rows.reshape(others.sizes({rows.size(1)})).contiguous(), others,
                      std::move(dependence));
}

}  // namespace

Marginals::Marginals(Evidence evidence)
    : evidence_(std::move(evidence)), outside_(evidence_.elimination.steps.size()) {
  for (size_t i = 0; const Elimination::Step& step : evidence_.elimination.steps) {
    for (const Plate& plate : step.planned.gone) step_of_[plate.id()] = i;
    ++i;
  }
}

// Up to a constant for each index of the plates that are not variables.
Factor Marginals::belief_at(size_t step, const PlateSet& kept) {
  // Once, or each child of a variable would go through the messages of all the others.
  absorb(evidence_.elimination.steps[step].factors, Semiring::kLogSum);
  std::vector<Factor> factors = evidence_.elimination.steps[step].factors;
  if (outside_[step]) factors.push_back(*outside_[step]);
  PlateSet variables;
  for (const Factor& factor : factors) variables.add(factor.variables(), "posterior");
  std::vector<Factor> constants;
  return contract(std::move(factors), variables.without(kept), Semiring::kLogSum, constants);
}

size_t Marginals::first_step_of(const PlateSet& variables) const {
  size_t first = outside_.size();
  for (const Plate& plate : variables) {
    if (const auto found = step_of_.find(plate.id()); found != step_of_.end())
      first = std::min(first, found->second);
  }
  return first;
}

bool Marginals::has(const PlateSet& variables) const {
  const size_t first = first_step_of(variables);
  if (first == outside_.size()) return false;
  const Elimination::Step& step = evidence_.elimination.steps[first];
  return variables.without(step.planned.gone).without(step.result.plates).empty();
}

at::Tensor Marginals::logits_of(const PlateSet& variables) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const std::vector<Elimination::Step>& steps = evidence_.elimination.steps;
  const size_t own = first_step_of(variables);
  std::vector<size_t> unknown;
  for (size_t i = own; steps[i].consumer && !outside_[i]; i = *steps[i].consumer)
    unknown.push_back(i);
  for (const size_t i : std::views::reverse(unknown)) {
    const Factor& inside = steps[i].result;
    // Where the step's own result is impossible, so is the belief.
    const Factor inverse{inside.table.masked_fill(inside.table.isneginf(), 0).neg(), inside.plates};
    outside_[i] =
        multiply(belief_at(*steps[i].consumer, inside.variables()), inverse, Semiring::kLogSum);
  }
  Factor belief = belief_at(own, variables).spread_over(variables);
  for (const Plate& variable : variables)
    belief = belief.spread_over(evidence_.query.data_context(variable));
  return as_logits(belief, variables, {});
}

at::Tensor Marginals::of(const Plate& variable) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const at::Tensor logits = logits_of(PlateSet().with_new(variable, "posterior"));
  return make_tracked(physical_of(logits), plates_of(logits), evidence_.dependence).softmax(0);
}

at::Tensor Marginals::mean_of(const at::Tensor& value) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const PlateSet variables = plates_of(value).where(&is_summed_out);
  const at::Tensor logits = logits_of(variables);
  const at::Tensor chances = logits.where(logits.detach().amax(0).gt(-kInf), 0).softmax(0);
  const c10::ArrayRef<Plate> hidden(variables.begin(), variables.end());
  return weighted_sum(value, hide_dims(chances.view(variables.sizes()), hidden, "expect"),
                      variables);
}

Observation joining(const PlateSet& variables) {
  return {.log_weight = for_the_record(at::zeros(variables.sizes()), variables)};
}

at::Tensor weighted_sum(const at::Tensor& value, const at::Tensor& weights, const PlateSet& over) {
  const at::Tensor beside = weights.to(value.device());
  const at::Tensor terms =
      zero_where_weightless(at_least_float(without_dependence(value)), beside).mul(beside);
  c10::DimVector dims;
  for (const Plate& plate : over) dims.push_back(plates_of(terms).position(plate));
  return for_the_record(physical_of(terms).sum(dims), plates_of(terms).without(over));
}

JointOutcome::JointOutcome(const Evidence& evidence, Choose choose)
    : dependence_(evidence.dependence) {
  for (const Elimination::Step& step : std::views::reverse(evidence.elimination.steps)) {
    std::vector<Factor> factors;
    for (const Factor& factor : step.factors) factors.push_back(given_choices(factor));
    const std::vector<Factor> maps = substitute_targets(factors);
    PlateSet free = step.planned.gone;
    for (const Factor& map : maps) free = free.without(*map.target);
    if (!free.empty()) {
      Factor product = factors[0];
      for (const Factor& factor : c10::ArrayRef(factors).slice(1))
        product = multiply(product, factor, Semiring::kLogSum);
      product = product.spread_over(step.planned.data).spread_over(free);
      const at::Tensor joint = choose(as_logits(product, free, dependence_), free[0].name());
      dependence_.add(dependence_of(joint).without_paths());
      at::Tensor rest = physical_of(joint);
      for (const Plate& plate : std::views::reverse(free)) {
        const bool is_last = plate == free[0];
        chosen_[plate.id()] = {is_last ? rest : rest.remainder(plate.size()), plates_of(joint)};
        if (!is_last) rest = rest.div(plate.size(), "floor");
      }
    }
    for (const Factor& map : maps) {
      Factor index = given_choices({map.table, map.plates});
      chosen_[map.target->id()] = std::move(index);
    }
  }
}

Factor JointOutcome::given_choices(Factor factor) const {
  for (const Plate& plate : factor.plates.where(&is_summed_out)) {
    if (const auto known = chosen_.find(plate.id()); known != chosen_.end())
      factor = factor.at(plate, known->second);
  }
  const auto known = factor.target ? chosen_.find(factor.target->id()) : chosen_.end();
  if (known == chosen_.end()) return factor;
  const Factor differs = Factor::of(factor.tensor().ne(known->second.tensor()));
  return {
      at::zeros({}, differs.table.options().dtype(at::kFloat)).masked_fill(differs.table, -kInf),
      differs.plates};
}

at::Tensor JointOutcome::of(const at::Tensor& value, bool was_drawn) const {
  at::Tensor chosen = make_tracked(physical_of(value), plates_of(value), {});
  for (const Plate& plate : plates_of(value).where(&is_summed_out))
    chosen = picked(chosen, plate, chosen_.find(plate.id())->second.tensor());
  Dependence dependence = dependence_;
  if (was_drawn) dependence.paths().end();
  dependence.cut();
  return fresh_result(physical_of(chosen), plates_of(chosen), std::move(dependence));
}

}  // namespace aleator::internal
