// The rules by which a graph records its costs.
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/function.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/messages/combinations.h"
#include "aleator/stochastic/internal/record/recorder.h"
#include "aleator/wrapper/tracked/interface/linear_form.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

constexpr CallStyle kCostStyle{CallKind::kCost, "cost", R"(, style=filled, fillcolor="#fde3c8")"};

Dependence on_given_draws(const Record& record, const PlateSet& cost_plates) {
  Dependence all;
  for (auto [plates, dependence] : record.given) {
    for (const Plate& plate : plates) {
      if (!cost_plates.contains(plate)) dependence.mix(plate);
    }
    all.add(dependence);
  }
  return all;
}

// The dependence of the plain results of `log_marginal` that the cost was computed from.
Dependence on_plain_marginals(GraphState& graph, const at::Tensor& cost) {
  if (graph.plain_marginals.empty()) return {};
  // With no gradient there is nothing to follow, nor to lose: only a diagram needs the answer.
  const PlainMarginal& last = graph.plain_marginals.back();
  if (!cost.requires_grad())
    return !last.node && !is_tracked(cost) ? last.dependence : Dependence();
  struct Search {
    absl::flat_hash_set<NodePtr> seen;
    absl::flat_hash_map<const torch::autograd::Node*, size_t> marginals;
    size_t known = 0;
  };
  auto& [seen, marginals, known] = graph.shared_as<Search>();
  for (; known < graph.plain_marginals.size(); ++known)
    marginals[graph.plain_marginals[known].node.get()] = known;
  Dependence all;
  for (std::vector<NodePtr> pending = {physical_of(cost).grad_fn()}; !pending.empty();) {
    const NodePtr node = std::move(pending.back());
    pending.pop_back();
    if (!node) continue;
    if (const auto found = marginals.find(node.get()); found != marginals.end()) {
      all.add(graph.plain_marginals[found->second].dependence);
    } else if (seen.insert(node).second) {
      for (const torch::autograd::Edge& edge : node->next_edges()) pending.push_back(edge.function);
    }
  }
  graph.plain_in_costs = unite(graph.plain_in_costs, all.sources());
  return all;
}

// Brings in what the weights of the cost's plates depend on, and clears non-finite values of weight
// 0, whose product with a score would otherwise put NaN in the gradient. On a plate that is
// summed out, that waits for the elimination.
at::Tensor account_for_weights(GraphState& graph, const std::string& name, at::Tensor cost,
                               Dependence& dependence) {
  bool is_first = true;
  for (int64_t i = plates_of(cost).size() - 1; i >= 0; --i) {
    const Plate plate = plates_of(cost)[i];
    if (has_equal_weights(plate)) continue;
    if (!is_of_samples(plate))
      graph.weighted.try_emplace(plate.id(), plate, write_count(plate.weights()));
    const Conditional* conditional = conditional_of(plate);
    const at::Tensor weights = conditional != nullptr ? at::Tensor() : weights_of(plate);
    dependence.add((conditional != nullptr ? conditional->dependence : dependence_of(weights))
                       .without_paths());
    if (graph.probed.contains(state_of(plate).ancestry)) continue;
    if (std::exchange(is_first, false)) graph.note_cleared("the cost", name, cost);
    if (!is_summed_out(plate)) cost = zero_where_weightless(cost, without_dependence(weights));
    i = plates_of(cost).position(plate);
  }
  return cost;
}

// Where `any_sample` was false, the model has left out work that would have changed no value, but
// would have tied later costs to the condition: a total over a loop's rounds owes its length to the
// last round's draws too. They are mixed along the plates that the cost has reduced.
Dependence on_ruled_out(const Record& record, Dependence conditions, const Dependence& own) {
  PlateSet plates;
  for_each_source(subtract(conditions.sources(), own.sources()), [&](const Source& source) {
    if (source.index < record.draws.size())
      plates.add_newest(record.draws[source.index].plates, "add_cost");
  });
  for (const Plate& plate : plates) {
    if (own.has_reduced(plate) || any_mixed_along(own.sources(), plate)) conditions.mix(plate);
  }
  return conditions;
}

CostRecord cost_record(GraphState& graph, const Site& site, at::Tensor value, const Dependence& own,
                       PlateSet own_plates) {
  const DrawOwner::Events events = graph.owner->events();
  Dependence dependence = events.read;
  dependence.add(own);
  if (!events.ruled_out.empty()) dependence.add(on_ruled_out(graph, events.ruled_out, own));
  own_plates = own_plates.where([&](const Plate& plate) {
    return !own.has_reduced(plate) && !dependence_of(site.mask()).has_reduced(plate);
  });
  value = graph.apply_mask(site, value, dependence);
  check_combination("add_cost", site.name(), {Combination::Action::kAddCost, plates_of(value)});
  value = account_for_weights(graph, site.name(), over_lanes(std::move(value)), dependence);
  if (!graph.given.empty()) dependence.add(on_given_draws(graph, own_plates));
  return {.name = site.name(),
          .value = std::move(value),
          .own_plates = std::move(own_plates),
          .dependence = std::move(dependence),
          .made_without_grad = !at::GradMode::is_enabled(),
          .is_masked = site.mask().defined()};
}

// Whether `t` depends on a scored draw that has one of these plates.
bool has_scored_draw(const Record& record, const at::Tensor& t, const PlateSet& plates) {
  return record.any_scored &&
         any_source(without_tags(dependence_of(t).sources()), [&](const Source& source) {
           const DrawRecord& draw = record.draws[source.index];
           return draw.is_scored() && !draw.made.replaces_score &&
                  draw.plates.without(plates) != draw.plates;
         });
}

// A mask on a plate that was summed applies to the sum, not to its terms. And to a rule of
// advantages, a cost at the end is not the same as a cost at each step.
bool should_take_terms(const Record& record, const Site& site, const LinearForm& form) {
  const auto is_summed = [](const LinearForm::Term& term) { return !term.summed.empty(); };
  if (record.times_costs && std::ranges::any_of(form.terms, is_summed)) return false;
  const PlateSet masked = with_contexts(plates_of(site.mask()));
  const auto is_masked = [&](const LinearForm::Term& term) {
    return term.summed.without(masked) != term.summed || (term.over && masked.contains(*term.over));
  };
  const auto gains = [&](const LinearForm::Term& term) {
    return term.over || (!term.summed.empty() && has_scored_draw(record, term.value, term.summed));
  };
  return std::ranges::none_of(form.terms, is_masked) && std::ranges::any_of(form.terms, gains);
}

void note_bound(GraphState& graph, const Site& site, const LinearForm::Term& term,
                const CostRecord& cost, double scale, double intercept) {
  const Plate& plate = *term.over;
  for (const at::Tensor& t : {term.exponents, term.factor, site.mask()}) {
    const Dependence& dependence = dependence_of(t);
    if (any_mixed_along(dependence.sources(), plate) || dependence.has_reduced(plate)) return;
  }
  if (state_of(plate).role != Role::kBound &&
      std::ranges::any_of(plates_of(term.exponents), &is_summed_out))
    return;
  const at::Tensor& like = physical_of(cost.value);
  at::Tensor factor = for_the_record(like.new_full(like.sizes(), scale), plates_of(cost.value));
  if (term.factor.defined())
    factor = factor.mul(without_dependence(main_path(term.factor)).detach());
  PlateSet over;
  over.add(plate, "add_cost");
  const bool has_scores = has_scored_draw(graph, term.exponents, over);
  graph.owner->add_bound(
      plate, {without_dependence(main_path(term.exponents)),
              masked(factor, site.mask().defined() ? without_dependence(main_path(site.mask()))
                                                   : at::Tensor()),
              intercept, has_scores, term.is_max});
}

// A given draw stays mixed along the plates that were summed, since the graph did not see what the
// terms were computed from.
void add_terms(GraphState& graph, const Site& site, const CostRecord& whole, const PlateSet& plates,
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
    own.take_gradient_of(whole.dependence);
    CostRecord record = cost_record(graph, site, std::move(value), own, whole.own_plates);
    record.continues = !std::exchange(is_first, false);
    if (term.over) note_bound(graph, site, term, record, scale, constant);
    graph.costs.push_back(std::move(record));
  }
}

}  // namespace

void check_finite(std::string_view operation, const std::string& name, const at::Tensor& cost) {
  const auto complaint = [&] {
    return c10::str(operation, ": the cost '", name,
                    "' is NaN or infinite for some sample; look at it with unwrap(); add padding "
                    "under a mask; if it is -log of a probability that a sample can make 0, draw "
                    "with Marginalize, and use factor() and log_marginal()");
  };
  const DeferrableCheck check(cost, complaint);
  if (always_in(physical_of(cost), kFinite)) return;
  // A check that was deferred on a device may name the cause.
  read_deferred_checks();
  TORCH_CHECK(false, complaint());
}

void settle_costs(Record& record) {
  for (CostRecord& cost : record.costs)
    cost.dependence.add(on_given_draws(record, cost.own_plates));
}

void check_open(const GraphState& graph, const Site& site) {
  TORCH_CHECK(!graph.owner->is_closed(), call_named(operation_of(site.state()), site.name()),
              ": this graph has been back-propagated before, and its earlier costs would count "
              "again; make a new Graph for each step");
}

at::Tensor scalar_for_the_record(const Site& site) {
  const at::Tensor& t = site.value();
  const char* operation = operation_of(site.state());
  const char* role = site.kind() == SiteKind::kCost ? "cost" : "loss";
  check_readable(t, operation);
  TORCH_CHECK(t.numel() == 1 && !t.is_complex(), call_named(operation, site.name()), ": the ", role,
              " must be one real scalar for each sample, but is ", t.scalar_type(), " of shape ",
              t.sizes(),
              "; reduce it with sum() or mean(), or hide a batch dimension with independent()",
              plate_table({{role, t}}));
  // The graph's arithmetic is no business of another wrapper type's.
  const at::Tensor physical = plain_values(physical_of(t));
  // A copy, because the caller may go on writing to a running total.
  at::Tensor value = !t.is_floating_point()
                         ? at_least_float(physical.to(c10::get_default_dtype_as_scalartype()))
                     : t.element_size() < 4 ? physical.to(at::kFloat)
                                            : cpu::clone(physical);
  if (t.dim() > 0) value = value.reshape(plates_of(t).sizes());
  return for_the_record(std::move(value), plates_of(t));
}

at::Tensor record_cost(GraphState& graph, const Site& site, CheckCost check) {
  const std::string& name = site.name();
  check_open(graph, site);
  const at::Tensor& cost = site.value();
  const auto arguments = [&] { return FunctionScope::Arguments{{"name", name}, {"cost", cost}}; };
  FunctionScope scope("aleator::add_cost", arguments, &kCostStyle);

  Dependence own;
  at::Tensor value;
  std::optional<LinearForm> form;
  std::optional<Plate> centred;
  {
    const TensorLock lock(cost);
    value = scalar_for_the_record(site);
    own = dependence_of(cost);
    centred = centred_along(cost);
    if (const LinearForm* known = linear_form_of(cost); known && at::GradMode::is_enabled())
      form = *known;
  }
  const PlateSet plates = plates_of(value);
  own.add(on_plain_marginals(graph, cost));
  CostRecord whole = cost_record(graph, site, std::move(value), own, with_contexts(plates));
  whole.lost_gradient =
      whole.made_without_grad && (cost.requires_grad() || graph.owner->checkpoints().in_function());
  // A mean would drop a bad value of weight 0, where the surrogate could no longer find it.
  const auto probes = [&](const Plate& plate) {
    return graph.probed.contains(state_of(plate).ancestry);
  };
  if (std::ranges::any_of(plates_of(whole.value), probes))
    check_finite("add_cost", name, whole.value);
  graph.check_own(whole.dependence, "add_cost", name);
  check(whole, own, centred);
  graph.owner->note_in_loop(name, dependence_of(site.mask()).sources());

  const at::Tensor recorded = whole.value;
  if (form && should_take_terms(graph, site, *form)) {
    add_terms(graph, site, whole, plates, *form);
  } else {
    graph.costs.push_back(std::move(whole));
  }
  scope.returns(recorded);
  return cost;
}

}  // namespace aleator::internal
