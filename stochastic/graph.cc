#include "aleator/stochastic/graph.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/transforms.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/handlers/collect.h"
#include "aleator/stochastic/internal/diagnostics/audit.h"
#include "aleator/stochastic/internal/diagnostics/diagram.h"
#include "aleator/stochastic/internal/graph_passes.h"
#include "aleator/stochastic/internal/inference/filtered_draws.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/objective/assignment.h"
#include "aleator/stochastic/internal/objective/derivative_limit.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"
#include "aleator/stochastic/internal/record/defaults.h"
#include "aleator/stochastic/internal/record/draw_handle.h"
#include "aleator/stochastic/internal/record/given_draws.h"
#include "aleator/stochastic/internal/record/masks.h"
#include "aleator/stochastic/internal/record/recorder.h"
#include "aleator/stochastic/internal/record/summary.h"

namespace aleator {

using namespace internal;

namespace {

// The outermost handler. It gives a draw the particles, and an estimator if it has none, and puts
// each site in the record.
class Recorder final : public Handler {
 public:
  explicit Recorder(GraphState& graph) : graph_(&graph) {}

  at::Tensor handle(const Site& site) override {
    const DrawOwner::Use use(*graph_->owner, operation_of(site.state()));
    at::Tensor value = record(site);
    if (anchor_for_site == nullptr || !at::GradMode::is_enabled()) return value;
    if (at::Tensor anchor = anchor_for_site(site.value()); anchor.defined()) {
      graph_->anchors.push_back(std::move(anchor));
      any_site_is_anchored = true;
    }
    return value;
  }
  std::vector<Plate> plates() const override {
    return graph_->particles ? std::vector{*graph_->particles} : std::vector<Plate>();
  }

 private:
  at::Tensor record(const Site& site) const {
    if (site.kind() == SiteKind::kEvidence)
      return record_observation(*graph_,
                                site.is_drawn() ? site.with_value(fixed_value(site)) : site);
    const IgnoreJumps trusted;
    if (site.kind() == SiteKind::kCost) {
      return record_cost(*graph_, site, std::bind_front(&audit_cost, std::ref(*graph_)));
    }
    if (site.kind() == SiteKind::kLoss) return record_loss(*graph_, site);
    if (site.kind() == SiteKind::kGiven) return record_draw(*graph_, site);
    if (site.value().defined()) return fixed_value(site);
    SiteState state = site.state();
    if (graph_->particles) state.plates.add(*graph_->particles, "sample");
    if (state.estimator == nullptr) state.estimator = &default_estimator(site.distribution());
    return record_draw(*graph_, Site(std::move(state)));
  }

  GraphState* graph_;
};

at::Tensor submit_draw(GraphState& graph, SiteState site, const Graph::SampleOptions& options) {
  site.states_plates = options.shared || !options.plates.empty();
  if (!options.plates.empty()) site.plates = site.plates.with_new(options.plates, "sample");
  const std::string name = site.name;
  at::Tensor value = graph.submit(std::move(site));
  TORCH_CHECK(value.defined(), "sample '", name,
              "': a handler gave no value; return site.run() from it");
  return value;
}

FunctionScope announce_costs(const GraphState& graph, std::string_view name) {
  return {name, [&] {
            std::vector<at::Tensor> values;
            for (const CostRecord& cost : graph.costs) values.push_back(cost.value);
            return FunctionScope::Arguments{{"costs", values}};
          }};
}

template <class Use>
at::Tensor with_objective(GraphState& graph, bool backward, Use use) {
  const char* name = backward ? "backward" : "surrogate";
  const DrawOwner::Use in_use(*graph.owner, name);
  const IgnoreJumps trusted;
  FunctionScope scope =
      announce_costs(graph, backward ? "aleator::backward" : "aleator::surrogate");
  const auto needs_no_cost = [](const DrawRecord& draw) {
    return draw.rule() != nullptr && !draw.rule()->reads_costs;
  };
  // A branch may rightly have no cost.
  TORCH_CHECK(!graph.costs.empty() || !graph.losses.empty() ||
                  !graph.owner->events().read.empty() ||
                  std::ranges::any_of(graph.draws, needs_no_cost),
              name, ": the graph has no cost; call add_cost first",
              graph.observations.empty() ? "" : ", as in add_cost(\"nll\", -graph.log_marginal())");

  using enum Purpose;
  audit_record(graph, backward ? kBackward : at::GradMode::is_enabled() ? kSurrogate : kValue);
  const ScopedValue reading(graph.is_being_read, true);
  return scope.returns(use(Objective(graph, graph.owner->max_elements(), graph.defers_since)));
}

// A checkpoint may repeat a call on a device's thread, while this graph's `backward` waits for it.
std::optional<DrawOwner::Use> use_unless_repeating(GraphState& graph, std::string_view operation) {
  if (graph.owner->checkpoints().in_backward()) return std::nullopt;
  return std::optional<DrawOwner::Use>(std::in_place, *graph.owner, operation);
}

at::Tensor surrogate_of(const GraphState& graph, const Objective& objective) {
  const OutsideCheckpoint outside(may_be_recomputed());
  const at::Tensor total = build_surrogate(objective);
  objective.withhold_if_failed(total, total);
  return limit_derivatives(total, graph);
}

}  // namespace

Graph::Graph() : Graph(Options()) {}

Graph::Graph(int64_t particles) : Graph(Options{.particles = particles}) {}

Graph::Graph(Options options) {
  TORCH_CHECK(options.particles > 0, "Graph: particles must be at least 1, but is ",
              options.particles);
  TORCH_CHECK(options.max_elements > 0, "Graph: max_elements must be at least 1, but is ",
              options.max_elements);
  state_ = std::make_shared<GraphState>();
  GraphState& graph = *state_;
  graph.generator = std::move(options.generator);
  graph.owner = std::make_shared<DrawOwner>(options.max_elements, options.strict);
  if (options.particles > 1)
    graph.particles = graph.plate_of_samples("particles", options.particles);
  graph.handlers = std::make_shared<HandlerNode>(HandlerNode{std::make_shared<Recorder>(graph)});
  const std::shared_ptr<const std::atomic<bool>> is_over(graph.owner, &graph.owner->closed());
  // A recorded step has its checks as guards.
  const bool defers = options.strict != true && BeneathAutograd::handler() == nullptr;
  const uint64_t start = begin_step(defers ? is_over : nullptr);
  if (defers) graph.defers_since = start;
}

Graph::~Graph() = default;
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;

const std::shared_ptr<GraphState>& internal::state_of(const Graph& graph) {
  TORCH_CHECK(graph.state_ != nullptr,
              "Graph: this graph was moved from; use the one it was moved to");
  return graph.state_;
}

Graph internal::sharing(const Graph& graph) { return Graph(state_of(graph)); }

GraphState& Graph::state() const { return *state_of(*this); }

const std::optional<Plate>& Graph::particles() const { return state().particles; }

at::Tensor Graph::sample(const std::string& name, const Distribution& distribution,
                         const SampleOptions& options) {
  return submit_draw(state(), {SiteKind::kDraw, name, &distribution}, options);
}

at::Tensor Graph::sample(const std::string& name, const Distribution& distribution,
                         const Estimator& estimator, const SampleOptions& options) {
  return submit_draw(state(), {SiteKind::kDraw, name, &distribution, &estimator}, options);
}

at::Tensor Graph::score(const std::string& name, const Distribution& distribution,
                        const at::Tensor& value, const ScoreOptions& options) {
  TORCH_CHECK(value.defined(), "score '", name, "': value is undefined");
  const auto baseline = [&](const Site& site) {
    return options.baseline.prepare(site, std::nullopt);
  };
  TORCH_CHECK(!options.clip || !options.weight, "score '", name,
              "': clip is itself a weight, so give only one of them; to scale a clipped step, "
              "scale its Advantage");
  TORCH_CHECK(
      !options.clip || options.behavior_log_prob.defined(), "score '", name,
      "': clip bounds the ratio to the policy that made value; give its behavior_log_prob too");
  const GivenValue given(baseline, options.behavior_log_prob,
                         options.clip ? StepWeight(*options.clip) : options.weight);
  return submit_draw(state(), {SiteKind::kGiven, name, &distribution, &given, value}, {});
}

at::Tensor Graph::score(const std::string& name, const Distribution& distribution,
                        const at::Tensor& value, const Baseline& baseline) {
  return score(name, distribution, value, ScoreOptions{.baseline = baseline});
}

at::Tensor Graph::score(const std::string& name, const at::Tensor& log_prob,
                        const ScoreOptions& options) {
  TORCH_CHECK(log_prob.defined() && log_prob.is_floating_point(), "score '", name,
              "': log_prob must be a floating-point tensor");
  return score(name, KnownLogProb(log_prob), log_prob.detach(), options);
}

at::Tensor Graph::score(const std::string& name, const at::Tensor& log_prob,
                        const Baseline& baseline) {
  return score(name, log_prob, ScoreOptions{.baseline = baseline});
}

at::Tensor Graph::advantage(const at::Tensor& z) {
  GraphState& graph = state();
  const DrawOwner::Use use(*graph.owner, "advantage");
  const DrawHandle& handle = handle_of(z, *graph.owner, "advantage");
  TORCH_CHECK(handle.index && graph.draws[*handle.index].log_prob().defined() &&
                  !graph.draws[*handle.index].is_inner(),
              "advantage: z has no score of its own; give it to score, or draw it with "
              "ScoreFunction from parameters that need a gradient, below no marginalized draw");
  const IgnoreJumps trusted;
  FunctionScope scope("aleator::advantage", z);
  audit_record(graph, Purpose::kValue);
  const at::NoGradGuard no_grad;
  const ScopedValue reading(graph.is_being_read, true);
  return scope.returns(advantage_of(
      Objective(graph, graph.owner->max_elements(), graph.defers_since), *handle.index));
}

Graph::Guard::Guard(std::shared_ptr<GraphState> graph, std::shared_ptr<Handler> handler)
    : graph_(std::move(graph)), node_(graph_->push(std::move(handler))) {}

void Graph::Guard::close() {
  if (node_ == nullptr) return;
  const std::shared_ptr<Handler> handler = node_->handler;
  graph_->remove(*std::exchange(node_, nullptr));
  handler->finish();
}

Graph::Guard::~Guard() {
  if (node_ != nullptr && std::uncaught_exceptions() > exceptions_)
    graph_->remove(*std::exchange(node_, nullptr));
  try {
    close();
  } catch (const std::exception& error) {
    const auto* own = dynamic_cast<const c10::Error*>(&error);
    graph_->failure = own != nullptr ? own->msg() : error.what();
    TORCH_WARN(graph_->failure);
  }
}

Graph::Guard Graph::handle(std::shared_ptr<Handler> handler) {
  TORCH_CHECK(handler != nullptr, "handle: handler is null");
  return {state_of(*this), std::move(handler)};
}

Graph::Mask Graph::mask(const at::Tensor& alive) {
  return handle(std::make_shared<Masking>(alive, state_of(*this)));
}

Softening Graph::soften(double width) { return {state_of(*this), width, nullptr}; }

Softening Graph::soften(double width, const AnyEstimator& estimator) {
  return {state_of(*this), width, estimator.pointer()};
}

Graph::Guard Graph::condition(Substitutes values) {
  return handle(std::make_shared<Condition>(std::move(values)));
}

Graph::Guard Graph::intervene(Substitutes values) {
  return handle(std::make_shared<Intervene>(std::move(values)));
}

Graph::Guard Graph::collect(Outcomes& values) {
  return handle(
      std::make_shared<Collect>([&values](const std::string& name, const at::Tensor& value) {
        values[name].push_back(value);
      }));
}

void Graph::add_cost(const std::string& name, const at::Tensor& cost) {
  TORCH_CHECK(cost.defined(), "add_cost '", name, "': the cost is undefined");
  state().submit({.kind = SiteKind::kCost, .name = name, .value = cost});
}

void Graph::add_loss(const std::string& name, const at::Tensor& loss) {
  TORCH_CHECK(loss.defined(), "add_loss '", name, "': the loss is undefined");
  state().submit({.kind = SiteKind::kLoss, .name = name, .value = loss});
}

void Graph::add_number(const std::string& name, double cost) {
  add_cost(name, at::scalar_tensor(cost));
}

std::map<std::string, at::Tensor> Graph::costs() const {
  GraphState& graph = state();
  const DrawOwner::Use use(*graph.owner, "costs");

  audit_record(graph, Purpose::kValue);
  check();
  const at::NoGradGuard no_grad;
  return logged_costs(Objective(graph, graph.owner->max_elements()));
}

Plate Graph::plate_of(const at::Tensor& z) {
  GraphState& graph = state();
  const DrawHandle& draw = handle_of(z, *graph.owner, "plate_of");
  if (draw.own_plate) return *draw.own_plate;
  const auto use = use_unless_repeating(graph, "plate_of");
  // A bound over a plate of size 1 would silently be no bound.
  const DrawRecord& record = graph.draws[*draw.index];
  for (const Plate& plate : record.plates) {
    const Role role = state_of(plate).role;
    const bool of_particles = is_particles(graph, plate);
    TORCH_CHECK((role != Role::kSamples && role != Role::kBound) || plate.size() == 1 ||
                    is_lanes(plate) || (of_particles && !draw.is_default),
                "plate_of: the draw '", record.name,
                "' added no samples of its own, and is made once for each index of the plate ",
                plate,
                of_particles ? "; use graph.particles"
                             : "; ask for the plate of the earlier draw that added that");
  }
  const auto known = graph.single_plates.find(*draw.index);
  if (known != graph.single_plates.end()) return known->second;
  return graph.single_plates
      .emplace(*draw.index, graph.plate_of_samples(graph.draws[*draw.index].name, 1))
      .first->second;
}

at::Tensor Graph::log_prob(const at::Tensor& z, const LogProbOptions& options) {
  GraphState& graph = state();
  const auto use = use_unless_repeating(graph, "log_prob");
  const DrawHandle& handle = handle_of(z, *graph.owner, "log_prob");
  TORCH_CHECK(handle.index, "log_prob: z is a merged state, not a draw; use posterior(z)");
  FunctionScope scope("aleator::log_prob", z);
  DrawRecord& draw = graph.draws[*handle.index];
  if (use) draw.gave_log_prob = true;
  // Such a draw's correction takes the score out, and makes up for it.
  const bool without_score = options.detach_parameters && !draw.made.replaces_score;
  if (use && without_score && draw.route != Route::kNone) {
    graph.dropped_scores = unite(graph.dropped_scores, subtract(draw.sources, draw.parents));
  }
  return scope.returns(handle.log_prob_of(z, without_score));
}

void Graph::observe(const std::string& name, const Distribution& distribution,
                    const at::Tensor& value) {
  TORCH_CHECK(value.defined(), "observe '", name, "': value is undefined");
  state().submit(
      {.kind = SiteKind::kEvidence, .name = name, .distribution = &distribution, .value = value});
}

void Graph::factor(const std::string& name, const at::Tensor& log_weight) {
  TORCH_CHECK(log_weight.defined(), "factor '", name, "': log_weight is undefined");
  state().submit({.kind = SiteKind::kEvidence, .name = name, .value = log_weight});
}

void Graph::check() { read_deferred_checks(); }

at::Tensor Graph::surrogate() {
  return with_objective(state(), /*backward=*/false, [&](const Objective& objective) {
    at::Tensor total = surrogate_of(state(), objective);
    // The graph stays open for as long as the surrogate is only looked at.
    if (total.requires_grad() && !in_transform()) {
      total.register_hook([owner = state().owner,
                           rescored = state().owner->rescored()](const at::Tensor& /*gradient*/) {
        TORCH_CHECK(
            owner->rescored() == rescored,
            "surrogate: a later cost jumps with a draw, which is scored now, so this surrogate has "
            "lost that draw's gradient; take the surrogate after the last cost");
        owner->closed() = true;
      });
    }
    return total;
  });
}

at::Tensor Graph::backward() { return backward(nullptr); }

at::Tensor Graph::backward(const Scaler& scaler) {
  return internal::backward(*this, scaler, nullptr);
}

at::Tensor internal::backward(const Graph& graph, const Graph::Scaler& scaler,
                              const BackwardPass& instead, Logged* logged) {
  GraphState& state = *state_of(graph);
  TORCH_CHECK(at::GradMode::is_enabled(),
              "backward: gradients are switched off; for the value alone, use surrogate()");
  TORCH_CHECK(!in_transform(),
              "backward: a torch.func transform takes the gradient itself; return ",
              "surrogate() from the function");
  at::Tensor cost = with_objective(state, /*backward=*/true, [&](const Objective& objective) {
    if (!has_tangents()) return back_propagate(objective, scaler, instead, logged);
    if (logged != nullptr) *logged = logged_costs(objective);
    // The tangent of a gradient is a second derivative.
    const at::Tensor total = surrogate_of(state, objective);
    if (total.requires_grad()) (scaler ? scaler(total) : total).backward();
    return total.detach();
  });
  state.owner->closed() = true;
  return cost;
}

std::string Graph::dot() const {
  const DrawOwner::Use use(*state().owner, "dot");
  settle_costs(state());
  return plate_diagram(state().draws, state().observations, state().costs);
}

std::string Graph::credit_table() const {
  const DrawOwner::Use use(*state().owner, "credit_table");
  settle_costs(state());
  return internal::credit_table(state().draws, state().costs);
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  const GraphState& state = *state_of(graph);
  const DrawOwner::Use use(*state.owner, "Graph");
  out << "Graph(particles=" << (state.particles ? state.particles->size() : 1);
  out << ", draws=[" << summary_of(state.draws) << "]";
  if (!state.observations.empty()) out << ", evidence=[" << summary_of(state.observations) << "]";
  out << ", costs=[" << summary_of(state.costs) << "]";
  if (!state.losses.empty()) out << ", losses=[" << summary_of(state.losses) << "]";
  return out << ")";
}

}  // namespace aleator
