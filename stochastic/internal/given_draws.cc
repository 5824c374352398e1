#include "aleator/stochastic/internal/given_draws.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/stochastic/internal/graph_state.h"
#include "aleator/stochastic/internal/site_tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

namespace aleator::internal {
namespace {

at::Tensor as_data(const at::Tensor& t) {
  return Tracked::make(physical_of(t).detach(), plates_of(t), {});
}

// The score function, for a value that it is given.
class GivenValue final : public Estimator {
 public:
  explicit GivenValue(const GivenDraw& given) : given_(&given) {}

  std::string name() const override { return "ScoreFunction"; }

  Draw draw(const Site& site) const override {
    const std::string operation = c10::str("score '", site.name(), "'");
    TORCH_CHECK(!site.distribution().has_moving_support(), operation, ": the support of this ",
                site.distribution().name(),
                " moves with its parameters, which a score cannot follow; ",
                "draw with graph.sample and Pathwise");
    check_plates(site, operation);
    check_shape(site, operation);
    Baseline::Estimate estimate = given_->baseline.prepare(site, std::nullopt);
    // A copy, which the backward pass can keep while the caller fills its buffer again.
    const at::Tensor value =
        Tracked::make(physical_of(given_->value).detach().clone(), plates_of(given_->value),
                      dependence_of(given_->value).without_paths());
    at::Tensor log_prob = log_prob_under(site.mask(), site.distribution(), value, operation);
    site.state().scored = {value, log_prob};
    const at::Tensor& behavior = given_->behavior_log_prob;
    if (!behavior.defined()) {
      validate(operation, "value", masked(log_prob, site.mask()),
               {-kInf, kInf, false, false, false,
                "have a positive, finite probability wherever it is not masked (score a squashed "
                "action as it was before its tanh)"});
      return scored_draw(value, log_prob, std::move(estimate));
    }
    const at::Tensor old =
        masked(at_least_float(as_data(behavior)).sum().to(log_prob.device()), site.mask());
    validate(operation, "behavior_log_prob", old, kFinite);
    log_ratio_ = masked(as_data(log_prob) - old, site.mask());
    // What this policy would never do has the weight 0, and no score.
    if (!on_host_in(log_prob, kFinite))
      log_prob = log_prob.masked_fill(as_data(log_prob).isneginf(), 0);
    return scored_draw(value, log_prob, std::move(estimate), /*always=*/true);
  }

  const at::Tensor& log_ratio() const { return log_ratio_; }

 private:
  std::string table(const Site& site) const {
    return plate_table(
        tensors_of(site.distribution(), site.mask(),
                   {{"value", given_->value}, {"behavior_log_prob", given_->behavior_log_prob}}));
  }

  void check_plates(const Site& site, const std::string& operation) const {
    const auto check_within = [&](const PlateSet& plates, const char* whose, const char* way_out) {
      for (const Plate& plate : plates) {
        TORCH_CHECK(plates_of(given_->value).contains(plate), operation, ": ", whose,
                    " has the plate ", plate, ", which value lacks; ", way_out, table(site));
      }
    };
    constexpr const char* kHide =
        "hide the same dimensions of each as the same plates, with wrap()";
    check_within(site.state().parameter_plates, "the distribution", kHide);
    check_within(plates_of(given_->behavior_log_prob), "behavior_log_prob", kHide);
    check_within(plates_of(site.mask()), "the mask", "score it outside that mask");
    // One number for all is a policy that chooses uniformly.
    const PlateSet& behavior = plates_of(given_->behavior_log_prob);
    TORCH_CHECK(behavior.empty() || behavior == plates_of(given_->value), operation,
                ": behavior_log_prob has the plates [", behavior, "], but value has [",
                plates_of(given_->value), "]; give it for each index of them all", table(site));
  }

  void check_shape(const Site& site, const std::string& operation) const {
    const Distribution& distribution = site.distribution();
    c10::DimVector shape(distribution.batch_shape());
    shape.append(distribution.event_shape().begin(), distribution.event_shape().end());
    const at::IntArrayRef sizes = given_->value.sizes();
    TORCH_CHECK(
        sizes.size() >= shape.size() && sizes.slice(sizes.size() - shape.size()).equals(shape),
        operation, ": value has the shape ", sizes, ", but a draw of this ", distribution.name(),
        " has ", at::IntArrayRef(shape),
        "; hide the same dimensions of both as plates, with wrap()", table(site));
    const at::Tensor& behavior = given_->behavior_log_prob;
    const at::IntArrayRef events = sizes.slice(0, sizes.size() - distribution.event_shape().size());
    TORCH_CHECK(
        !behavior.defined() ||
            (behavior.is_floating_point() && (behavior.numel() == 1 || behavior.sizes() == events)),
        operation,
        ": behavior_log_prob must be floating-point, with one number for each sample or the shape ",
        events, " of log_prob(value); hide the same dimensions of both as plates, with wrap()",
        table(site));
  }

  const GivenDraw* given_;
  mutable at::Tensor log_ratio_;
};

// The graph may have seen the value being drawn.
void check_not_drawn(GraphState& graph, const std::string& name, const Distribution& distribution,
                     const at::Tensor& value) {
  if (!dependence_of(value).has_owner()) return;
  SourceSet parents;
  for (const at::Tensor& parameter : distribution.parameters()) {
    const TensorLock lock(parameter);
    parents = unite(parents, dependence_of(parameter).sources());
  }
  const Source& newest = newest_source(dependence_of(value).sources());
  if (newest.owner != graph.owner) return;
  const DrawRecord& draw = graph.draws[newest.index];
  const bool is_parent = !draw.found.by_scope && !subtract(draw.sources, parents);
  TORCH_CHECK(draw.route == Route::kNone || is_parent, "score '", name,
              "': value comes from this graph's draw '", draw.name,
              "', which would be credited twice; make it outside the graph's scope or under "
              "no_grad, or leave score() out");
  for_each_source(
      dependence_of(value).sources(),
      [&](const Source& source) {
        if (source.owner == graph.owner &&
            graph.draws[source.index].found.fault == kDrawnWithoutGrad)
          graph.draws[source.index].found.fault = nullptr;
      },
      &graph.seen_behind_given);
}

}  // namespace

at::Tensor score_given(GraphState& graph, const std::string& name, const Distribution& distribution,
                       const GivenDraw& draw) {
  const at::Tensor& value = draw.value;
  const GivenValue given(draw);
  if (graph.recomputation.is_under_way()) return graph.sample(name, distribution, given);
  const DrawOwner::Use use(*graph.owner, "score");
  TORCH_CHECK(value.defined(), "score '", name, "': value is undefined");
  TORCH_CHECK(
      !draw.clip || draw.behavior_log_prob.defined(), "score '", name,
      "': clip bounds the ratio to the policy that made value; give its behavior_log_prob too");
  if (draw.clip) positive(c10::str("score '", name, "'"), "clip", *draw.clip);
  {
    const TensorLock lock(value, draw.behavior_log_prob);
    check_readable(value, "score");
    if (draw.behavior_log_prob.defined()) check_readable(draw.behavior_log_prob, "score");
    check_not_drawn(graph, name, distribution, value);
  }
  at::Tensor result = graph.sample(name, distribution, given, {}, value);
  graph.law.note_given(name, value);
  DrawRecord& record = graph.draws.back();
  record.log_ratio = given.log_ratio();
  record.clip = draw.clip;
  record.is_reshaped |= draw.clip.has_value();
  return result;
}

}  // namespace aleator::internal
