#include "aleator/stochastic/internal/graph_state.h"

#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/credit/critic_estimate.h"
#include "aleator/stochastic/internal/credit/leave_one_out.h"
#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/stochastic/internal/draw_handle.h"
#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/plate_table.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator::internal {
namespace {

constexpr CallStyle kDrawStyle{CallKind::kDraw, "draw",
                               R"(, style="filled,rounded", fillcolor="#d6e9f8")"};

constexpr const char* kDrawnInFunction =
    "it was drawn inside a reentrant checkpoint or a custom autograd Function, where gradients are "
    "off; checkpoint with use_reentrant=False, or draw outside";

// A copy, because the caller may write to it, and `log_prob` has saved the original.
at::Tensor copy_for_user(const at::Tensor& value, Dependence dependence) {
  return fresh_result(cpu::clone(physical_of(value)), plates_of(value), std::move(dependence));
}

Route route_of(const Draw& draw, const at::Tensor& value, const PlateSet& site_plates) {
  if (!at::GradMode::is_enabled()) return Route::kNone;
  if (draw.log_prob.defined() || draw.correction) return Route::kScore;
  if (value.requires_grad()) return Route::kValue;
  const auto carries = [&](const Plate& plate) {
    return !site_plates.contains(plate) && is_weighted(plate) && plate.weights().requires_grad();
  };
  return std::ranges::any_of(plates_of(value), carries) ? Route::kWeights : Route::kNone;
}

std::optional<Plate> ordered_plate(const PlateSet& plates, const char* operation,
                                   const std::string& name) {
  std::optional<Plate> time;
  for (const Plate& plate : plates) {
    if (!plate.ordered()) continue;
    TORCH_CHECK(!time, operation, " '", name, "': the draw has two ordered plates, ", *time,
                " and ", plate,
                ", so no one order of steps; flatten the two dimensions into one plate");
    time = plate;
  }
  return time;
}

// Other draws are credited index by index, which is exact for what tracked tensors compute.
bool is_credited_along(const Plate& time, const DrawRecord& draw) {
  const auto varies = [&](const Plate& plate) { return varies_over(plate, time); };
  if (!draw.log_prob.defined() || draw.correction || draw.is_inner()) return false;
  const auto* weighted = std::ranges::find_if(draw.plates, varies);
  if (weighted == draw.plates.end()) return plates_of(draw.log_prob).contains(time);
  TORCH_CHECK(!draw.is_given && draw.baseline.target<CriticEstimate>() == nullptr,
              draw.is_given ? "score" : "sample", " '", draw.name, "': costs cannot add up along ",
              time, " while the weights of the plate ", *weighted,
              " vary over it; make that draw with ScoreFunction");
  return false;
}

bool is_reshaped(const DrawRecord& draw) {
  if (draw.correction) return false;
  const auto* critic = draw.baseline.target<CriticEstimate>();
  return critic != nullptr ? !critic->only_subtracts()
                           : draw.baseline.target<StandardizedEstimate>() != nullptr;
}

void check_inner(const DrawRecord& draw, const char* operation) {
  const bool has_critic = draw.baseline.target<CriticEstimate>() != nullptr;
  const char* misfit = draw.is_given                 ? "a given value"
                       : draw.differentiates_credits ? draw.estimator.c_str()
                       : has_critic                  ? "a Critic"
                       : draw.is_reshaped            ? "Standardized"
                                                     : nullptr;
  TORCH_CHECK(misfit == nullptr, operation, " '", draw.name, "': ", misfit,
              " cannot depend on the marginalized draw '",
              std::ranges::find_if(draw.plates, &is_summed_out)->name(),
              "'; make that draw with ScoreFunction, or this one with graph.sample, ScoreFunction ",
              "and the default baseline");
}

// Lanes need one value each, and take the score of the main path alone.
void check_below_lanes(const Site& site, const Draw& draw, const Estimator& estimator,
                       bool is_given) {
  TORCH_CHECK(
      !is_given, "score '", site.name(), "': a given value cannot differ between the ",
      "lanes of Coupled; draw it with graph.sample, or the earlier ones with ScoreFunction");
  const auto is_unfit = [](const Plate& plate) { return is_weighted(plate) && !is_lanes(plate); };
  TORCH_CHECK(
      !draw.correction &&
          std::ranges::none_of(plates_of(draw.value).without(site.state().plates), is_unfit),
      "sample '", site.name(), "': ", estimator.name(), " cannot depend on a draw made with ",
      "Coupled; make this one with Coupled, ScoreFunction or Pathwise");
}

// The newest plate that the draw added.
std::optional<Plate> own_plate_of(const at::Tensor& value, const Site& site) {
  const PlateSet added = plates_of(value).without(site.state().plates);
  return added.empty() ? std::nullopt : std::optional(added[added.size() - 1]);
}

}  // namespace

GraphState::~GraphState() {
  owner->close();
  for (const std::weak_ptr<DrawHandle>& handle : handles_) {
    if (const std::shared_ptr<DrawHandle> living = handle.lock()) living->drop_density();
  }
}

PlateSet GraphState::plates_of_draws() const {
  PlateSet plates = plates_of(masks.alive());
  if (particles) plates.add(*particles, "sample");
  return plates;
}

void GraphState::apply_mask(const Site& site, DrawRecord& record, at::Tensor& value) {
  record.mask = main_path(site.mask());
  if (record.log_prob.defined()) {
    law.note_cleared("the log-probability of", record.name, record.log_prob);
    record.log_prob = masked(record.log_prob, record.mask);
  }
  if (const auto* critic = record.baseline.target<CriticEstimate>())
    law.note_cleared("the Critic's value for", record.name, critic->value);
  value = detached_outside(value, follow(site.mask(), plates_of(value)));
  for (const Plate& plate : record.plates) {
    if (!is_weighted(plate) || is_conditional(plate) || site.state().plates.contains(plate))
      continue;
    TORCH_CHECK(state_of(plate).generation == 0, "sample '", record.name,
                "': a mask cannot follow the beams of a search; end its sequences with end_token");
    state_of(plate).weights = detached_outside(plate.weights(), record.mask);
  }
}

at::Tensor GraphState::apply_mask(const char* operation, const std::string& name,
                                  const at::Tensor& t, Dependence& dependence) {
  const char* role = std::string_view(operation) == "add_cost" ? "the cost" : "the evidence";
  for (const Plate& plate : plates_of(masks.alive())) {
    TORCH_CHECK(!plate.ordered() || with_contexts(plates_of(t)).contains(plate), operation, " '",
                name, "': the mask has the ordered plate ", plate, ", which ", role,
                " lacks; add it outside the mask ",
                "to count it once, or expand() it along that plate to count it at each step",
                plate_table({{role, t}, {"the mask", masks.alive()}}));
  }
  dependence.add(masks.dependence());
  law.note_cleared(role, name, t);
  return masked(t, masks.alive());
}

void GraphState::check_open(const char* operation, const std::string& name) const {
  TORCH_CHECK(!is_being_differentiated, operation, " '", name,
              "': the graph is being differentiated; ",
              "make all draws and add all costs before surrogate() or backward()");
}

void GraphState::check_own(const Dependence& dependence, const char* operation,
                           const std::string& name) const {
  for_each_owner(dependence.sources(), [&](const Source& source) {
    TORCH_CHECK(source.owner == owner, operation, " '", name, "': depends on the draw '",
                source.label, "' of another graph, which this one cannot credit; make both in ",
                "one graph, or carry the earlier value over as data, with unwrap(value).detach()");
  });
}

const char* GraphState::fault_of(const std::vector<at::Tensor>& parameters) const {
  if (at::GradMode::is_enabled()) return nullptr;
  if (recomputation.in_function()) return kDrawnInFunction;
  return parameters_cut_off || std::ranges::any_of(parameters, &at::Tensor::requires_grad)
             ? kDrawnWithoutGrad
             : nullptr;
}

Dependence GraphState::add_record(DrawRecord record, const Dependence& parents) {
  const SourceSet source = make_source(record.name, owner, draws.size());
  Dependence dependence = parents;
  dependence.add(Dependence(source));
  Paths& paths = dependence.paths();
  // Rebar's value has a path as well as a score.
  if (!record.node && record.route != Route::kValue) {
    paths.end();
  } else if (paths.attached == parents.sources()) {
    paths.attached = dependence.sources();
  } else {
    paths.add({.attached = source});
  }
  record.parents = parents.sources();
  record.sources = dependence.sources();
  if (record.found.fault != nullptr) law.note_fault();
  any_scored_ |= record.log_prob.defined() || record.correction;
  times_costs_ |= record.is_reshaped || record.baseline.target<CriticEstimate>() != nullptr;
  draws.push_back(std::move(record));
  return dependence;
}

at::Tensor GraphState::sample(const std::string& name, const Distribution& distribution,
                              const Estimator& estimator, Found found, const at::Tensor& given) {
  if (recomputation.is_under_way()) {
    const at::Tensor earlier = recomputation.recall(name);
    at::Tensor again = copy_for_user(earlier, dependence_of(earlier));
    Tracked::of(again)->origin = Tracked::of(earlier)->origin;
    return again;
  }
  const char* operation = given.defined() ? "score" : "sample";
  const DrawOwner::Use use(*owner, operation);
  check_open(operation, name);
  std::optional<OutsideCheckpoint> outside;
  std::optional<Recomputation::Key> key;
  if (may_be_recomputed()) {
    outside.emplace();
    // What a scope found is repeated by torch's own sampler.
    if (!found.by_scope) key = Recomputation::key_of(name);
  }

  const std::vector<at::Tensor> parameters = distribution.parameters();
  const auto arguments = [&] {
    return FunctionScope::Arguments{{"name", name},
                                    {"distribution", distribution.name()},
                                    {"parameters", parameters},
                                    {"estimator", estimator.name()}};
  };
  FunctionScope scope("aleator::sample", arguments, &kDrawStyle);
  const Site site({.graph = this,
                   .name = name,
                   .occurrence = occurrences_[name],
                   .plates = given.defined() ? plates_of(given) : plates_of_draws(),
                   .mask = masks.alive()},
                  distribution);
  const std::optional<Plate> time = ordered_plate(site.state().plates, operation, name);
  Dependence parents = owner->control_flow();
  if (site.mask().defined()) parents.add(masks.dependence().without_paths());
  for (const at::Tensor& parameter : parameters) {
    const TensorLock lock(parameter);
    parents.add(dependence_of(parameter));
  }

  Draw draw = draw_instead ? draw_instead(site, estimator) : estimator.draw(site);
  TORCH_CHECK(draw.value.defined() && (!draw.log_prob.defined() || draw.log_prob.dim() == 0),
              "sample '", name, "': the estimator must give a value, and a log_prob that is one ",
              "scalar for each sample or undefined");
  if (has_lanes(site.state().plates)) check_below_lanes(site, draw, estimator, given.defined());
  const auto over_site = [&](at::Tensor t) {
    for (const Plate& plate : site.state().plates) {
      if (!plates_of(t).contains(plate)) t = expand(t, plate);
    }
    return t;
  };
  const std::optional<Plate> own_plate = own_plate_of(draw.value, site);
  Conditional* marginalized = own_plate ? conditional_of(*own_plate) : nullptr;
  at::Tensor value = marginalized != nullptr ? draw.value : over_site(draw.value);
  for (const Plate& plate : site.state().plates) {
    if (is_conditional(plate)) parents.add(conditional_of(plate)->dependence.without_paths());
  }
  parents.add(dependence_of(value).without_paths());
  if (draw.log_prob.defined()) parents.add(dependence_of(draw.log_prob).without_paths());
  check_own(parents, operation, name);

  for (const Plate& plate : plates_of(value)) {
    if (!site.state().plates.contains(plate)) owner->own(plate);
  }
  if (found.fault == nullptr) found.fault = fault_of(parameters);
  DrawRecord record{.name = name,
                    .distribution = distribution.name(),
                    .estimator = estimator.name(),
                    .plates = without_lanes(with_contexts(plates_of(value))),
                    .device = value.device(),
                    .log_prob = draw.log_prob.defined()
                                    ? without_dependence(at_least_float(main_path(draw.log_prob)))
                                    : at::Tensor(),
                    .baseline = draw.log_prob.defined() ? std::move(draw.baseline) : nullptr,
                    .differentiates_credits = draw.differentiates_credits,
                    .route = route_of(draw, value, site.state().plates),
                    .found = found,
                    .made_without_grad = !at::GradMode::is_enabled(),
                    .costs_before = costs.size(),
                    .is_given = given.defined()};
  record.correction = std::move(draw.correction);
  record.corrects_score = site.state().corrects_score;
  record.is_reshaped = is_reshaped(record);
  if (record.is_inner()) check_inner(record, operation);
  if (marginalized != nullptr) record.outcomes = without_dependence(value);
  if (time && is_credited_along(*time, record)) record.time = time;
  if (site.mask().defined()) apply_mask(site, record, value);
  if (value.requires_grad() && at::GradMode::is_enabled())
    record.node = torch::autograd::impl::gradient_edge(physical_of(value)).function;
  conditions.add(site, draw, draws.size());
  const Dependence dependence = add_record(std::move(record), parents);
  const auto handle = std::make_shared<DrawHandle>();
  // In a loop, the last but one has usually gone.
  if (handles_.size() > 1 && handles_.end()[-2].expired()) handles_.erase(handles_.end() - 2);
  handles_.push_back(handle);
  handle->owner = owner.get();
  handle->index = draws.size() - 1;
  handle->own_plate = own_plate;
  handle->dependence = dependence;
  handle->dependence.paths().add(parents.paths());
  if (!found.by_scope || site.state().scored.first.defined()) handle->keep_density(site, draw);
  if (marginalized != nullptr) {
    marginalized->dependence = handle->dependence;
    marginals.reset();
  }
  if (given.defined()) {
    auto same =
        std::ranges::find(given_, plates_of(value), &std::pair<PlateSet, Dependence>::first);
    if (same == given_.end()) same = given_.insert(same, {plates_of(value), {}});
    same->second.add(dependence.without_paths());
    unsettled_ = costs.size();
  }
  ++occurrences_[name];
  if (key) {
    recomputation.expect();
    const at::Tensor kept = Tracked::make(physical_of(value), plates_of(value), dependence);
    Tracked::of(kept)->origin = handle;
    recomputation.remember(*key, kept);
  }
  at::Tensor result = copy_for_user(value, dependence);
  Tracked::of(result)->origin = handle;
  distribution.follow_draw(draw.value, result, [&](const at::Tensor& t) {
    return copy_for_user(over_site(t), dependence);
  });
  return scope.returns(std::move(result));
}

Dependence GraphState::add_noise(const std::string& name, const at::Tensor& value, Found found) {
  const DrawOwner::Use use(*owner, name);
  check_open("sample", name);
  return add_record({.name = name,
                     .distribution = "noise",
                     .estimator = "Pathwise",
                     .plates = plates_of(value),
                     .device = value.device(),
                     .route = at::GradMode::is_enabled() ? Route::kValue : Route::kNone,
                     .node = physical_of(value).grad_fn(),
                     .found = found},
                    dependence_of(value));
}

}  // namespace aleator::internal
