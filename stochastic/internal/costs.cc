// The rules by which a graph records its costs.
#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/credit/objective.h"
#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/stochastic/internal/graph_state.h"
#include "aleator/stochastic/internal/reservoir.h"
#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/plate_table.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

namespace aleator::internal {
namespace {

constexpr CallStyle kCostStyle{CallKind::kCost, "cost", R"(, style=filled, fillcolor="#fde3c8")"};

}  // namespace

Dependence GraphState::on_given_draws(const PlateSet& cost_plates) const {
  Dependence all;
  for (auto [plates, dependence] : given_) {
    for (const Plate& plate : plates) {
      if (!cost_plates.contains(plate)) dependence.mix(plate);
    }
    all.add(dependence);
  }
  return all;
}

void GraphState::settle() {
  for (size_t i = 0; i < unsettled_; ++i) {
    costs[i].dependence.add(on_given_draws(costs[i].own_plates));
    conditions.check_cost(costs[i].name, costs[i].dependence, draws);
  }
  unsettled_ = 0;
}

// Brings in what the weights of the cost's plates depend on, and clears non-finite values of weight
// 0, whose product with a score would otherwise put NaN in the gradient. On a conditional plate,
// that waits for the elimination.
at::Tensor GraphState::account_for_weights(const std::string& name, at::Tensor cost,
                                           Dependence& dependence) {
  bool is_first = true;
  for (int64_t i = plates_of(cost).size() - 1; i >= 0; --i) {
    const Plate plate = plates_of(cost)[i];
    if (has_equal_weights(plate)) continue;
    const Conditional* conditional = conditional_of(plate);
    const at::Tensor weights = conditional != nullptr ? at::Tensor() : weights_of(plate);
    dependence.add((conditional != nullptr ? conditional->dependence : dependence_of(weights))
                       .without_paths());
    if (conditions.probes(plate)) continue;
    if (std::exchange(is_first, false)) law.note_cleared("the cost", name, cost);
    if (conditional == nullptr) cost = zero_where_weightless(cost, without_dependence(weights));
    i = plates_of(cost).position(plate);
  }
  return cost;
}

CostRecord GraphState::record_of(const std::string& name, at::Tensor value, const Dependence& own,
                                 PlateSet own_plates) {
  Dependence dependence = owner->control_flow();
  dependence.add(own);
  if (masks.alive().defined()) value = apply_mask("add_cost", name, value, dependence);
  value = account_for_weights(name, over_lanes(name, std::move(value)), dependence);
  if (!given_.empty()) dependence.add(on_given_draws(own_plates));
  return {name, std::move(value), std::move(own_plates), std::move(dependence),
          !at::GradMode::is_enabled()};
}

bool GraphState::has_scored_draw(const at::Tensor& t, const PlateSet& plates) const {
  return any_scored_ &&
         any_source(without_tags(dependence_of(t).sources()), [&](const Source& source) {
           const DrawRecord& draw = draws[source.index];
           return (draw.log_prob.defined() || (draw.correction && !draw.corrects_score)) &&
                  draw.plates.without(plates) != draw.plates;
         });
}

// A mask on a plate that was summed applies to the sum, not to its terms. And to a Critic or a
// reshaped draw, a cost at the end is not the same as a cost at each step.
bool GraphState::should_take_terms(const LinearForm& form) const {
  if (times_costs_) return false;
  const PlateSet masked = with_contexts(plates_of(masks.alive()));
  const auto is_masked = [&](const LinearForm::Term& term) {
    return term.summed.without(masked) != term.summed || (term.over && masked.contains(*term.over));
  };
  const auto gains = [&](const LinearForm::Term& term) {
    return term.over || (!term.summed.empty() && has_scored_draw(term.value, term.summed));
  };
  return std::ranges::none_of(form.terms, is_masked) && std::ranges::any_of(form.terms, gains);
}

// A given draw stays mixed along the plates that were summed, since the graph did not see what the
// terms were computed from.
void GraphState::add_terms(const CostRecord& whole, const PlateSet& plates,
                           const LinearForm& form) {
  for (bool is_first = true; const LinearForm::Term& term : form.terms) {
    PlateSet all = plates;
    all.add_newest(plates_of(term.value), "add_cost");
    const double scale = term.scale / term.summed.equal_weight();
    const double constant =
        is_first ? form.constant / (term.summed.equal_weight() * term.summed.count()) : 0;
    at::Tensor value = spread(follow(term.value, all), all).mul(scale);
    if (constant != 0) value = value.add(constant);
    value = for_the_record(value.to(whole.value.options()), all);
    Dependence own = dependence_of(term.value);
    own.paths() = whole.dependence.paths();
    CostRecord record = record_of(whole.name, std::move(value), own, whole.own_plates);
    record.continues = !std::exchange(is_first, false);
    if (term.over) note_bound(term, record, scale, constant);
    costs.push_back(std::move(record));
  }
}

void GraphState::note_bound(const LinearForm::Term& term, const CostRecord& cost, double scale,
                            double intercept) {
  const Plate& plate = *term.over;
  const SourceSet& sources = dependence_of(term.exponents).sources();
  for (const SourceSet& set :
       {sources, dependence_of(term.factor).sources(), masks.dependence().sources()}) {
    if (any_mixed_along(set, plate)) return;
  }
  const at::Tensor& like = physical_of(cost.value);
  at::Tensor slope = for_the_record(like.new_full(like.sizes(), scale), plates_of(cost.value));
  if (term.factor.defined()) slope = slope.mul(without_dependence(main_path(term.factor)).detach());
  PlateSet over;
  over.add(plate, "add_cost");
  const bool has_scores = has_scored_draw(term.exponents, over);
  bounds[plate.id()].push_back({without_dependence(main_path(term.exponents)),
                                masked(slope, main_path(masks.alive())), intercept, has_scores});
}

void GraphState::add_cost(const std::string& name, const at::Tensor& cost) {
  if (recomputation.is_under_way()) return;
  const DrawOwner::Use use(*owner, "add_cost");
  check_open("add_cost", name);
  std::optional<OutsideCheckpoint> outside;
  if (may_be_recomputed()) {
    outside.emplace();
    recomputation.expect();
  }
  const auto arguments = [&] { return FunctionScope::Arguments{{"name", name}, {"cost", cost}}; };
  FunctionScope scope("aleator::add_cost", arguments, &kCostStyle);
  TORCH_CHECK(cost.defined(), "add_cost '", name, "': the cost is undefined");
  Dependence own;
  at::Tensor value;
  std::optional<LinearForm> form;
  {
    const TensorLock lock(cost);
    check_readable(cost, "add_cost");
    TORCH_CHECK(cost.numel() == 1 && !cost.is_complex(), "add_cost '", name,
                "': the cost must be one real scalar for each sample, but is ", cost.scalar_type(),
                " of shape ", cost.sizes(), "; reduce it with sum() or mean(), or hide a batch ",
                "dimension with independent()", plate_table({{"cost", cost}}));
    own = dependence_of(cost);
    // A copy, because the caller may go on writing to a running total.
    const at::Tensor& physical = physical_of(cost);
    value = !cost.is_floating_point()
                ? at_least_float(physical.to(c10::get_default_dtype_as_scalartype()))
            : cost.element_size() < 4 ? physical.to(at::kFloat)
                                      : cpu::clone(physical);
    if (cost.dim() > 0) value = value.reshape(plates_of(cost).sizes());
    value = for_the_record(std::move(value), plates_of(cost));
    if (const LinearForm* known = linear_form_of(cost); known && at::GradMode::is_enabled())
      form = *known;
  }
  const PlateSet plates = plates_of(value);
  CostRecord record = record_of(name, std::move(value), own, with_contexts(plates));
  // A mean would drop a bad value of weight 0, where the surrogate could no longer find it.
  const auto probes = [&](const Plate& plate) { return conditions.probes(plate); };
  if (std::ranges::any_of(plates_of(record.value), probes))
    check_finite("add_cost", name, record.value);
  check_own(record.dependence, "add_cost", name);
  conditions.check_cost(name, record.dependence, draws);
  record.lost_gradient =
      record.made_without_grad && (cost.requires_grad() || recomputation.in_function());
  law.check_cost(record, own);
  if (form && should_take_terms(*form)) {
    add_terms(record, plates, *form);
    scope.returns(record.value);
    return;
  }
  scope.returns(record.value);
  costs.push_back(std::move(record));
}

}  // namespace aleator::internal
