#include "aleator/stochastic/graph.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/util/ScopeExit.h>

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/transforms.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/internal/credit/gradient.h"
#include "aleator/stochastic/internal/diagram.h"
#include "aleator/stochastic/internal/draw_handle.h"
#include "aleator/stochastic/internal/given_draws.h"
#include "aleator/stochastic/internal/graph_state.h"
#include "aleator/stochastic/internal/inference.h"
#include "aleator/stochastic/internal/slips.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator {
namespace {

using internal::DrawOwner;
using internal::FunctionScope;
using internal::GraphState;

FunctionScope announce_costs(const GraphState& graph, std::string_view name) {
  return {name, [&] {
            std::vector<at::Tensor> values;
            for (const internal::CostRecord& cost : graph.costs) values.push_back(cost.value);
            return FunctionScope::Arguments{{"costs", values}};
          }};
}

template <class Use>
at::Tensor with_objective(GraphState& graph, bool backward, Use use) {
  const char* name = backward ? "backward" : "surrogate";
  const DrawOwner::Use in_use(*graph.owner, name);
  FunctionScope scope =
      announce_costs(graph, backward ? "aleator::backward" : "aleator::surrogate");
  // A branch may rightly have no cost.
  TORCH_CHECK(!graph.costs.empty() || !graph.owner->control_flow().empty(), name,
              ": the graph has no cost; call add_cost first",
              graph.observations.empty() ? "" : ", as in add_cost(\"nll\", -graph.log_marginal())");
  graph.settle();
  if (at::GradMode::is_enabled()) {
    internal::warn_of_slips(graph, name);
    internal::check_evidence_used(graph, name);
    graph.law.check_graph(graph.costs, backward);
  }
  if (backward) graph.costs_propagated = graph.costs.size();
  graph.owner->finish();
  const auto reopen =
      c10::make_scope_exit([&graph, was = std::exchange(graph.is_being_differentiated, true)] {
        graph.is_being_differentiated = was;
      });
  return scope.returns(use(internal::Objective(graph.draws, graph.costs,
                                               graph.owner->max_elements(), graph.defers_since)));
}

// A checkpoint may repeat a call on a device's thread, while this graph's `backward` waits for it.
std::optional<DrawOwner::Use> use_unless_repeating(GraphState& graph, std::string_view operation) {
  if (graph.recomputation.in_backward()) return std::nullopt;
  return std::optional<DrawOwner::Use>(std::in_place, *graph.owner, operation);
}

at::Tensor surrogate_of(const GraphState& graph, const internal::Objective& objective) {
  std::optional<internal::OutsideCheckpoint> outside;
  if (internal::may_be_recomputed()) outside.emplace();
  return graph.conditions.limit_derivatives(internal::build_surrogate(objective), graph.draws);
}

}  // namespace

Graph::Graph() : Graph(Options()) {}

Graph::Graph(int64_t particles) : Graph(Options{.particles = particles}) {}

Graph::Graph(Options options) {
  TORCH_CHECK(options.particles > 0, "Graph: particles must be at least 1, but is ",
              options.particles);
  TORCH_CHECK(options.max_elements > 0, "Graph: max_elements must be at least 1, but is ",
              options.max_elements);
  internal::GraphContext context{
      .generator = std::move(options.generator),
      .owner = std::make_shared<DrawOwner>(options.max_elements, options.strict)};
  if (options.particles > 1)
    context.owner->own(context.particles.emplace("particles", options.particles));
  DrawOwner::newest() = context.owner;
  const std::shared_ptr<const std::atomic<bool>> is_over(context.owner, &context.owner->finished());
  // A recorded step has its checks as guards.
  const bool defers = !options.strict && internal::BeneathAutograd::handler() == nullptr;
  const uint64_t start = internal::begin_step(defers ? is_over : nullptr);
  if (defers) context.defers_since = start;
  state_ = std::make_shared<GraphState>(std::move(context));
}

Graph::~Graph() = default;
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;

const std::shared_ptr<GraphState>& internal::state_of(const Graph& graph) {
  TORCH_CHECK(graph.state_ != nullptr,
              "Graph: this graph was moved from; use the one it was moved to");
  return graph.state_;
}

GraphState& Graph::state() const { return *internal::state_of(*this); }

const std::optional<Plate>& Graph::particles() const { return state().particles; }

at::Tensor Graph::sample(const std::string& name, const Distribution& distribution) {
  return Pathwise::fits(distribution) ? sample(name, distribution, Pathwise())
                                      : sample(name, distribution, ScoreFunction());
}

at::Tensor Graph::sample(const std::string& name, const Distribution& distribution,
                         const Estimator& estimator) {
  return state().sample(name, distribution, estimator);
}

at::Tensor Graph::score(const std::string& name, const Distribution& distribution,
                        const at::Tensor& value, const ScoreOptions& options) {
  return internal::score_given(state(), name, distribution,
                               {value, options.baseline, options.behavior_log_prob, options.clip});
}

at::Tensor Graph::score(const std::string& name, const Distribution& distribution,
                        const at::Tensor& value, const Baseline& baseline) {
  return score(name, distribution, value, ScoreOptions{.baseline = baseline});
}

Graph::Mask::Mask(Graph& graph, const at::Tensor& alive) {
  GraphState& state = graph.state();
  if (state.recomputation.is_under_way()) return;
  const DrawOwner::Use use(*state.owner, "mask");
  if (internal::may_be_recomputed()) state.recomputation.expect();
  const FunctionScope scope("aleator::mask", alive);
  number_ = state.masks.add(alive);
  graph_ = graph.state_;
}

Graph::Mask::~Mask() {
  if (graph_ != nullptr) graph_->masks.remove(number_);
}

void Graph::add_cost(const std::string& name, const at::Tensor& cost) {
  state().add_cost(name, cost);
}

void Graph::add_number(const std::string& name, double cost) {
  add_cost(name, at::scalar_tensor(cost));
}

std::map<std::string, at::Tensor> Graph::costs() const {
  GraphState& graph = state();
  const DrawOwner::Use use(*graph.owner, "costs");
  graph.settle();
  check();
  const at::NoGradGuard no_grad;
  const internal::Objective objective(graph.draws, graph.costs, graph.owner->max_elements());
  std::map<std::string, at::Tensor> totals;
  for (size_t i = 0; i < graph.costs.size(); ++i) {
    const at::Tensor mean = average(objective.costs()[i].value);
    at::Tensor& total = totals[graph.costs[i].name];
    total = total.defined() ? total.add(mean) : mean;
  }
  return totals;
}

Plate Graph::plate_of(const at::Tensor& z) {
  GraphState& graph = state();
  const internal::DrawHandle& draw = internal::handle_of(z, *graph.owner, "plate_of");
  if (draw.own_plate) return *draw.own_plate;
  const auto use = use_unless_repeating(graph, "plate_of");
  const auto [place, is_new] =
      graph.single_plates.try_emplace(*draw.index, graph.draws[*draw.index].name, 1);
  if (is_new) graph.owner->own(place->second);
  return place->second;
}

at::Tensor Graph::log_prob(const at::Tensor& z, LogProbOptions options) {
  GraphState& graph = state();
  const auto use = use_unless_repeating(graph, "log_prob");
  const internal::DrawHandle& handle = internal::handle_of(z, *graph.owner, "log_prob");
  TORCH_CHECK(handle.index, "log_prob: z is a merged state, not a draw; use posterior(z)");
  FunctionScope scope("aleator::log_prob", z);
  const internal::DrawRecord& draw = graph.draws[*handle.index];
  // Such a draw's correction takes the score out, and makes up for it.
  const bool without_score = options.detach_parameters && !draw.corrects_score;
  if (use && without_score && draw.route != internal::Route::kNone) {
    graph.conditions.note_dropped_score(*handle.index);
    graph.law.note_dropped_score(internal::subtract(draw.sources, draw.parents));
  }
  return scope.returns(handle.log_prob_of(z, without_score));
}

void Graph::observe(const std::string& name, const Distribution& distribution,
                    const at::Tensor& value) {
  internal::observe(state(), name, distribution, value);
}

void Graph::factor(const std::string& name, const at::Tensor& log_weight) {
  internal::add_factor(state(), name, log_weight);
}

at::Tensor Graph::log_marginal() { return internal::log_marginal(state()); }
at::Tensor Graph::posterior(const at::Tensor& z) { return internal::posterior(state(), z); }
Graph::Outcomes Graph::decode() { return internal::decode(state()); }
Graph::Outcomes Graph::sample_posterior() { return internal::sample_posterior(state()); }

void Graph::check() { internal::read_deferred_checks(); }

at::Tensor Graph::surrogate() {
  return with_objective(state(), /*backward=*/false, [&](const internal::Objective& objective) {
    return surrogate_of(state(), objective);
  });
}

at::Tensor Graph::backward() {
  TORCH_CHECK(at::GradMode::is_enabled(),
              "backward: gradients are switched off; for the value alone, use surrogate()");
  TORCH_CHECK(!internal::in_transform(),
              "backward: a torch.func transform takes the gradient itself; return ",
              "surrogate() from the function");
  return with_objective(state(), /*backward=*/true, [&](const internal::Objective& objective) {
    if (!internal::has_tangents())
      return internal::back_propagate(objective, state().backward_instead);
    // The tangent of a gradient is a second derivative.
    const at::Tensor total = surrogate_of(state(), objective);
    if (total.requires_grad()) total.backward();
    return total.detach();
  });
}

std::string Graph::dot() const {
  const DrawOwner::Use use(*state().owner, "dot");
  state().settle();
  return internal::plate_diagram(state().draws, state().observations, state().costs);
}

std::string Graph::credit_table() const {
  const DrawOwner::Use use(*state().owner, "credit_table");
  state().settle();
  return internal::credit_table(state().draws, state().costs);
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  const GraphState& state = *internal::state_of(graph);
  const DrawOwner::Use use(*state.owner, "Graph");
  out << "Graph(particles=" << (state.particles ? state.particles->size() : 1);
  out << ", draws=[" << internal::summary_of(state.draws) << "]";
  if (!state.observations.empty())
    out << ", evidence=[" << internal::summary_of(state.observations) << "]";
  return out << ", costs=[" << internal::summary_of(state.costs) << "])";
}

}  // namespace aleator
