// The rules by which a graph records its draws.
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/transforms.h"
#include "aleator/dispatch/program/internal/recording/step_recorder.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/messages/combinations.h"
#include "aleator/stochastic/internal/record/draw_handle.h"
#include "aleator/stochastic/internal/record/recorder.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator::internal {
namespace {

constexpr CallStyle kDrawStyle{CallKind::kDraw, "draw",
                               R"(, style="filled,rounded", fillcolor="#d6e9f8")"};

// A copy, because the caller may write to it, and `log_prob` has saved the original.
at::Tensor copy_for_user(const at::Tensor& value, Dependence dependence) {
  return fresh_result(cpu::clone(physical_of(value)), plates_of(value), std::move(dependence));
}

at::Tensor over_plates(at::Tensor t, const PlateSet& plates) {
  for (const Plate& plate : plates) {
    if (!plates_of(t).contains(plate)) t = expand(t, plate);
  }
  return t;
}

Route route_of(const Draw& draw, const at::Tensor& value, const PlateSet& added) {
  if (!at::GradMode::is_enabled()) return Route::kNone;
  if (draw.log_prob.defined() || draw.correction) return Route::kScore;
  if (value.requires_grad()) return Route::kValue;
  const auto carries = [](const Plate& plate) {
    return is_weighted(plate) && plate.weights().requires_grad();
  };
  return std::ranges::any_of(added, carries) ? Route::kWeights : Route::kNone;
}

OrderLimit limit_of(const Site& site, const Draw& draw) {
  const AdvantageRule* rule = draw.baseline.rule();
  const OrderLimit limit = !draw.value.requires_grad() && site.distribution().has_kink()
                               ? OrderLimit::kKink
                           : draw.first_order_only                     ? OrderLimit::kEstimator
                           : rule != nullptr && rule->first_order_only ? OrderLimit::kRule
                                                                       : OrderLimit::kNone;
  return limit != OrderLimit::kNone && site.differentiated() ? limit : OrderLimit::kNone;
}

// Why the parameters get no gradient though they need one, or null.
const Message* fault_of(DrawOwner& owner, const std::vector<at::Tensor>& parameters) {
  if (at::GradMode::is_enabled()) return nullptr;
  if (owner.checkpoints().in_function()) return &kDrawnInFunction;
  return std::ranges::any_of(parameters, &at::Tensor::requires_grad) ? &kDrawnWithoutGrad : nullptr;
}

// Other draws are credited index by index, which is exact for what tracked tensors compute.
std::optional<Plate> time_of(const DrawRecord& draw) {
  const Plate* time = draw.plates.find(&Plate::ordered);
  const bool adds_up = time != nullptr && plates_of(draw.log_prob()).contains(*time) &&
                       !draw.made.correction && !draw.is_inner() &&
                       weighted_over(draw.plates, *time) == nullptr;
  return adds_up ? std::optional(*time) : std::nullopt;
}

void check_rule(GraphState& graph, const Site& site, const AdvantageRule& rule) {
  for (const auto& [argument, t] : rule.inputs) {
    for (const Plate& plate : plates_of(t)) {
      TORCH_CHECK(
          site.plate_set().contains(plate), rule.name, ": ", argument, " has the plate ", plate,
          ", which the draw '", site.name(),
          "' lacks; use the same Plate for both, or expand() the draw's parameters along it",
          site.table({{argument, t}}));
    }
    if (t.requires_grad() && dependence_of(t).paths().attached)
      graph.owner->report({&kCriticWithPath, rule.name, {site.name(), argument}});
    if (site.mask().defined())
      graph.note_cleared(c10::str("the ", rule.name, "'s ", argument, " for"), site.name(), t);
  }
}

// Adds the draw's own source to `parents`.
Dependence add_record(GraphState& graph, DrawRecord record, const Dependence& parents) {
  const SourceSet source = make_source(record.name, graph.owner, graph.draws.size());
  source->any_random = !record.made.exact || record.is_scored();
  Dependence dependence = parents;
  dependence.add(Dependence(source));
  dependence.continuity().varies = record.varies;
  dependence.continuity().has_ties &= record.found.by_scope && record.route == Route::kValue;
  Paths& paths = dependence.paths();
  // A value may have a path as well as a score, as a relaxed one does.
  if (!record.node && record.route != Route::kValue) {
    paths.end();
  } else if (paths.attached == parents.sources()) {
    paths.attached = dependence.sources();
  } else {
    paths.add({.attached = source});
  }
  record.parents = parents.sources();
  record.sources = dependence.sources();

  graph.marginalized += record.is_marginalized() ? 1 : 0;
  graph.any_scored |= record.is_scored();
  graph.any_finite_default |= record.is_finite_default;
  graph.times_costs |= record.rule() != nullptr || record.has_step_weight();
  for (const Plate& plate : record.inexact) {
    if (record.made.probes) graph.probed.insert(state_of(plate).ancestry);
  }
  if (record.given) {
    auto same =
        std::ranges::find(graph.given, record.plates, &std::pair<PlateSet, Dependence>::first);
    if (same == graph.given.end()) same = graph.given.insert(same, {record.plates, {}});
    same->second.add(dependence.without_paths());
  }
  graph.draws.push_back(std::move(record));
  return dependence;
}

// `value` is the draw's, over all its plates.
DrawRecord record_of(GraphState& graph, const Site& site, Draw draw, const at::Tensor& value,
                     const PlateSet& added) {
  if (!draw.log_prob.defined()) draw.baseline = nullptr;
  if (draw.baseline.rule() != nullptr) check_rule(graph, site, *draw.baseline.rule());
  DrawRecord record{.name = site.name(),
                    .distribution = site.distribution().name(),
                    .plates = without_lanes(with_contexts(plates_of(value))),
                    .device = value.device(),
                    .inexact = draw.exact ? PlateSet() : added.where(&is_weighted),
                    .route = route_of(draw, value, added),
                    .limit = limit_of(site, draw),
                    .found = site.state().found,
                    .made_without_grad = !at::GradMode::is_enabled(),
                    .states_plates = site.state().states_plates,
                    .mask = main_path(site.mask()),
                    .costs_before = graph.costs.size(),
                    .given = site.state().drawing->given};
  const bool is_marginalized = !added.empty() && is_conditional(added[added.size() - 1]);
  draw.value = is_marginalized ? without_dependence(value) : at::Tensor();
  const at::Tensor log_prob = draw.log_prob;
  record.made = std::move(draw);
  if (log_prob.defined()) set_log_prob(graph, record, log_prob);
  const bool is_discrete = site.distribution().support_kind() == SupportKind::kDiscrete;
  // An unbiased estimator that relaxes a discrete draw needs the cost to be smooth in it too.
  record.varies = !is_discrete || (value.requires_grad() && !site.state().estimator->biased());
  record.is_finite_default = is_discrete &&
                             (site.state().drawing->is_default || record.found.by_scope) &&
                             site.family().has_enumerate_support();
  if (value.requires_grad() && at::GradMode::is_enabled())
    record.node = torch::autograd::impl::gradient_edge(physical_of(value)).function;
  return record;
}

// Whether a gradient that has reached the value can still be kept from the parameters.
bool can_be_cut(const at::Tensor& value) {
  return !has_tangents() &&
         (!in_transform() ||
          (derivative_transforms() < 2 && !beneath_transforms(physical_of(value)).requires_grad()));
}

// A masked cost that is not finite sends NaN back to a draw, where it should send 0.
void clear_gradient_outside(const at::Tensor& value, const at::Tensor& mask) {
  const PlateSet& plates = plates_of(value);
  physical_of(value).register_hook(
      [counts = aligned(follow(mask, plates), plates, value.dim()).to(value.device())](
          const at::Tensor& gradient) {
        return gradient.defined() ? gradient.where(counts.logical_or(gradient.isfinite()), 0)
                                  : gradient;
      });
}

}  // namespace

void set_log_prob(GraphState& graph, DrawRecord& draw, const at::Tensor& log_prob) {
  at::Tensor& kept = draw.made.log_prob = without_dependence(at_least_float(main_path(log_prob)));
  draw.time = time_of(draw);
  if (!draw.mask.defined()) return;
  graph.note_cleared("the log-probability of", draw.name, kept);
  const at::Tensor counts = without_dependence(draw.mask);
  if (draw.skips_masked()) {
    kept = masked(kept, counts);
  } else if (!known_in(kept, kFinite)) {
    kept = masked(kept, counts.to(kept.device()).logical_or(kept.isfinite()));
  }
  // A cost after the loop would give a draw from a round too many a score, which is only noise.
  const StepRecorder* recorder = StepRecorder::current();
  if (recorder != nullptr && recorder->loop_goes_on().defined())
    kept = kept.where(recorder->loop_goes_on().to(kept.device()), 0);
}

at::Tensor record_draw(GraphState& graph, const Site& request) {
  const std::string& name = request.name();
  const Distribution& distribution = request.distribution();
  const Estimator& estimator = *request.state().estimator;
  const char* operation = operation_of(request.state());
  const std::vector<at::Tensor> parameters = distribution.parameters();
  std::string method = estimator.name();
  const auto arguments = [&] {
    return FunctionScope::Arguments{{"name", name},
                                    {"distribution", distribution.name()},
                                    {"parameters", parameters},
                                    {"estimator", method}};
  };
  FunctionScope scope("aleator::sample", arguments, &kDrawStyle);

  Dependence parents = graph.owner->events().read;
  if (request.mask().defined()) parents.add(dependence_of(request.mask()).without_paths());
  for (const at::Tensor& parameter : parameters) {
    const TensorLock lock(parameter);
    parents.add(dependence_of(parameter));
  }
  Drawing drawing;
  const Site site = request.for_estimator(drawing, parameters);
  const PlateSet& plates = site.plate_set();
  Draw draw = estimator.draw(site);
  TORCH_CHECK(draw.value.defined() && (!draw.log_prob.defined() || draw.log_prob.dim() == 0),
              "sample '", name, "': the estimator must give a value, and a log_prob that is one ",
              "scalar for each sample or undefined");
  using enum Combination::Action;
  check_combination(
      operation, name,
      {drawing.given ? kGivenDraw : kDraw, plates, &draw, method, site.mask().defined()});

  const at::Tensor drawn = draw.value;
  const PlateSet added = plates_of(drawn).without(plates);
  const std::optional<Plate> own_plate =
      added.empty() ? std::nullopt : std::optional(added[added.size() - 1]);
  const Conditional* marginalized = own_plate ? conditional_of(*own_plate) : nullptr;
  const at::Tensor value = marginalized != nullptr ? drawn : over_plates(drawn, plates);
  for (const Plate& plate : plates) {
    if (is_conditional(plate)) parents.add(conditional_of(plate)->dependence.without_paths());
  }
  parents.add(dependence_of(value).without_paths());
  if (draw.log_prob.defined()) parents.add(dependence_of(draw.log_prob).without_paths());
  graph.check_own(parents, operation, name);

  const auto handle = std::make_shared<DrawHandle>();
  if (!site.state().found.by_scope || drawing.value.defined()) handle->keep_density(site, drawn);
  DrawRecord record = record_of(graph, site, std::move(draw), value, added);
  record.estimator = std::move(method);
  if (record.found.fault == nullptr) record.found.fault = fault_of(*graph.owner, parameters);
  const Dependence dependence = add_record(graph, std::move(record), parents);
  for (const Plate& plate : added) {
    if (!is_of_samples(plate)) graph.owner->adopt(plate);
  }
  ++graph.occurrences[name];

  // In a loop, the last handle but one has usually gone.
  auto& handles = graph.handles;
  if (handles.size() > 1 && handles.end()[-2].expired()) handles.erase(handles.end() - 2);
  handles.push_back(handle);
  handle->owner = graph.owner.get();
  handle->index = graph.draws.size() - 1;
  handle->own_plate = own_plate;
  handle->is_default = drawing.is_default;
  handle->dependence = dependence;
  handle->dependence.paths().add(parents.paths());
  handle->dependence.continuity().varies |= parents.varies();
  if (marginalized != nullptr) marginalized->dependence = handle->dependence;

  at::Tensor result = copy_for_user(value, dependence);
  set_origin(result, handle);
  DrawRecord& kept = graph.draws.back();
  if (drawing.is_default && kept.route == Route::kValue && handle->distribution &&
      can_be_cut(value)) {
    kept.undecided = {handle->distribution,
                      handle->versions,
                      drawn,
                      drawing.latent,
                      {physical_of(result).grad_fn()}};
  }
  if (kept.node && site.mask().defined()) clear_gradient_outside(result, site.mask());
  distribution.follow_draw(drawn, result, [&](const at::Tensor& t) {
    at::Tensor copy = copy_for_user(over_plates(t, plates), dependence);
    if (kept.undecided && copy.requires_grad())
      kept.undecided->gates.push_back(physical_of(copy).grad_fn());
    return copy;
  });
  graph.any_inner |= kept.may_be_inner();
  return scope.returns(std::move(result));
}

at::Tensor fixed_value(const Site& site) {
  PlateSet plates = plates_of(site.mask());
  for (const at::Tensor& parameter : site.distribution().parameters())
    plates.add_newest(plates_of(parameter), "sample");
  // Later draws take their plates of data from this value. Along samples it is the same anyway.
  const PlateSet data = with_contexts(plates).where(std::not_fn(&is_of_samples));
  return with_unrounded(site.value(), [&](const at::Tensor& t) {
    return over_plates(over_plates(t, data), site.plate_set());
  });
}

Dependence record_noise(GraphState& graph, const at::Tensor& value, Found found) {
  const DrawOwner::Use use(*graph.owner, "noise");

  TORCH_CHECK(!graph.is_being_read,
              "sample 'noise': the graph is being differentiated; leave its scope first");
  return add_record(graph,
                    {.name = "noise",
                     .distribution = "noise",
                     .estimator = "Pathwise",
                     .plates = plates_of(value),
                     .device = value.device(),
                     .route = at::GradMode::is_enabled() ? Route::kValue : Route::kNone,
                     .node = physical_of(value).grad_fn(),
                     .found = found,
                     .varies = true},
                    dependence_of(value));
}

}  // namespace aleator::internal
