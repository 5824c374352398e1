#include "aleator/stochastic/internal/record/given_draws.h"

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/record/graph_state.h"
#include "aleator/stochastic/internal/record/masks.h"

namespace aleator::internal {
namespace {

at::Tensor as_data(const at::Tensor& t) {
  return make_tracked(physical_of(t).detach(), plates_of(t), {});
}

// The graph may have seen the value being drawn.
void check_not_drawn(const Site& site) {
  auto& graph = static_cast<GraphState&>(*site.state().graph);
  const at::Tensor& value = site.value();
  if (!dependence_of(value).has_owner()) return;
  SourceSet parents;
  for (const at::Tensor& parameter : site.distribution().parameters()) {
    const TensorLock lock(parameter);
    parents = unite(parents, dependence_of(parameter).sources());
  }
  const Source& newest = newest_source(dependence_of(value).sources());
  if (newest.owner != graph.owner) return;
  const DrawRecord& draw = graph.draws[newest.index];
  const bool is_parent = !draw.found.by_scope && !subtract(draw.sources, parents);
  TORCH_CHECK(draw.route == Route::kNone || is_parent, "score '", site.name(),
              "': value comes from this graph's draw '", draw.name,
              "', which would be credited twice; make it outside the graph's scope or under "
              "no_grad, or leave score() out");
  // The draws behind the value are scored now, so they are excused from needing a gradient.
  struct Excused : std::unordered_set<SourceSet> {};
  const auto excuse = [&](const Source& source) {
    if (source.owner == graph.owner && graph.draws[source.index].found.fault == &kDrawnWithoutGrad)
      graph.draws[source.index].found.fault = nullptr;
  };
  for_each_source(dependence_of(value).sources(), excuse, &site.shared<Excused>());
}

}  // namespace

Draw GivenValue::draw(const Site& site) const {
  const std::string operation = call_named("score", site.name());
  Given& given = site.state().drawing->given.emplace(Given{.weight = weight_});
  at::Tensor value;
  {
    const at::Tensor& buffer = site.value();
    const TensorLock lock(buffer, behavior_);
    check_readable(buffer, "score");
    if (behavior_.defined()) check_readable(behavior_, "score");
    check_not_drawn(site);
    const SourceSet& doubts = dependence_of(buffer).doubts();
    given.from_sampler = doubts && !subtract(lost_derivative(), doubts);
    given.node = physical_of(buffer).grad_fn();
    // A copy, which the backward pass can keep while the caller fills its buffer again.
    value = make_tracked(physical_of(buffer).detach().clone(), plates_of(buffer),
                         dependence_of(buffer).without_paths());
  }
  TORCH_CHECK(!site.distribution().has_moving_support(), operation, ": the support of this ",
              site.distribution().name(),
              " moves with its parameters, which a score cannot follow; draw with graph.sample and "
              "Pathwise");
  check_plates(site, operation);
  check_shape(site, operation);
  Estimate estimate = baseline_(site);
  at::Tensor log_prob =
      log_prob_under(site.mask(), site.distribution(), value, "score", site.name());
  site.state().drawing->value = value;
  site.state().drawing->log_prob = log_prob;

  if (!behavior_.defined()) {
    validate(operation, "value", masked(log_prob, site.mask()),
             {-kInf, kInf, false, false, false,
              "have a positive, finite probability wherever it is not masked (score a squashed "
              "action as it was before its tanh)"});
    // Even with no gradient it has an advantage, which `Graph::advantage` may be asked for.
    return {.value = value, .log_prob = log_prob, .baseline = std::move(estimate)};
  }
  const at::Tensor old =
      masked(at_least_float(as_data(behavior_)).sum().to(log_prob.device()), site.mask());
  validate(operation, "behavior_log_prob", old, kFinite);
  given.log_ratio = masked(as_data(log_prob) - old, site.mask());
  // Advantages that come ready-made are no sums of costs, so each takes its own step's ratio.
  if (!given.weight && estimate.rule() != nullptr && !estimate.rule()->reads_costs)
    given.weight = [](const at::Tensor& log_ratio, const at::Tensor& /*advantage*/) {
      return log_ratio.exp();
    };
  // What this policy would never do has the weight 0, and no score.
  if (!known_finite(log_prob)) log_prob = log_prob.masked_fill(as_data(log_prob).isneginf(), 0);
  return {.value = value, .log_prob = log_prob, .baseline = std::move(estimate)};
}

std::string GivenValue::table(const Site& site) const {
  return site.table({{"value", site.value()}, {"behavior_log_prob", behavior_}});
}

void GivenValue::check_plates(const Site& site, const std::string& operation) const {
  const auto check_within = [&](const PlateSet& plates, const char* whose, const char* way_out) {
    for (const Plate& plate : plates) {
      TORCH_CHECK(plates_of(site.value()).contains(plate), operation, ": ", whose,
                  " has the plate ", plate, ", which value lacks; ", way_out, table(site));
    }
  };
  constexpr const char* kHide = "hide the same dimensions of each as the same plates, with wrap()";
  check_within(site.state().parameter_plates, "the distribution", kHide);
  check_within(plates_of(behavior_), "behavior_log_prob", kHide);
  check_within(plates_of(site.mask()), "the mask", "score it outside that mask");
  // One number for all is a policy that chooses uniformly.
  const PlateSet& behavior = plates_of(behavior_);
  TORCH_CHECK(behavior.empty() || behavior == plates_of(site.value()), operation,
              ": behavior_log_prob has the plates [", behavior, "], but value has [",
              plates_of(site.value()), "]; give it for each index of them all", table(site));
}

void GivenValue::check_shape(const Site& site, const std::string& operation) const {
  const Distribution& distribution = site.distribution();
  const c10::DimVector shape = site.draw_shape();
  const at::IntArrayRef sizes = site.value().sizes();
  TORCH_CHECK(
      sizes.size() >= shape.size() && sizes.slice(sizes.size() - shape.size()).equals(shape),
      operation, ": value has the shape ", sizes, ", but a draw of this ", distribution.name(),
      " has ", at::IntArrayRef(shape), "; hide the same dimensions of both as plates, with wrap()",
      table(site));
  const at::Tensor& behavior = behavior_;
  const at::IntArrayRef events = sizes.slice(0, sizes.size() - distribution.event_shape().size());
  TORCH_CHECK(
      !behavior.defined() ||
          (behavior.is_floating_point() && (behavior.numel() == 1 || behavior.sizes() == events)),
      operation,
      ": behavior_log_prob must be floating-point, with one number for each sample or the shape ",
      events, " of log_prob(value); hide the same dimensions of both as plates, with wrap()",
      table(site));
}

}  // namespace aleator::internal
