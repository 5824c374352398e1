#include "aleator/stochastic/graph.h"

#include <ATen/core/grad_mode.h>
#include <absl/container/flat_hash_map.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/credit/conditions.h"
#include "aleator/stochastic/internal/credit/gradient.h"
#include "aleator/stochastic/internal/diagram.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator {
namespace {

using internal::Dependence;
using internal::dependence_of;
using internal::FunctionScope;
using internal::plates_of;
using internal::Tracked;

constexpr internal::CallStyle kDrawStyle{CallKind::kDraw, "draw",
                                         R"(, style="filled,rounded", fillcolor="#d6e9f8")"};
constexpr internal::CallStyle kCostStyle{CallKind::kCost, "cost",
                                         R"(, style=filled, fillcolor="#fde3c8")"};

// The graph keeps dependence apart from values, so that its own arithmetic merges none. No user
// sees these, so they also do without the mirror of Note [Wrappers and autograd].
at::Tensor for_the_record(at::Tensor physical, const internal::PlateSet& plates) {
  return at::Tensor(c10::make_intrusive<Tracked>(std::move(physical), plates, Dependence()));
}

at::Tensor without_dependence(const at::Tensor& t) {
  return for_the_record(internal::physical_of(t), plates_of(t));
}

}  // namespace

struct Graph::State : internal::GraphContext {
  ~State() {
    if (owner) owner->close();
  }

  void check_own(const Dependence& dependence, const char* operation,
                 const std::string& name) const {
    internal::for_each_owner(dependence.sources(), [&](const internal::Source& source) {
      TORCH_CHECK(source.owner == owner, operation, " '", name, "': depends on the draw '",
                  source.label, "' of another graph, which this one cannot credit; make both in ",
                  "one graph, or use unwrap() to treat the earlier value as data");
    });
  }

  // Brings in what the weights of the cost's plates depend on, and clears non-finite values of
  // weight 0, whose product with a score would otherwise put NaN in the gradient.
  at::Tensor account_for_weights(at::Tensor cost, Dependence& dependence) const {
    for (int64_t i = plates_of(cost).size() - 1; i >= 0; --i) {
      const Plate plate = plates_of(cost)[i];
      const at::Tensor weights = internal::weights_of(plate);
      if (!weights.defined()) continue;
      dependence.add(dependence_of(weights).without_paths());
      if (!conditions.probes(plate)) {
        cost = internal::zero_where_weightless(cost, without_dependence(weights));
      }
      i = plates_of(cost).position(plate);
    }
    return cost;
  }

  FunctionScope announce_costs(std::string_view name) const {
    return {name, [&] {
              std::vector<at::Tensor> values;
              for (const internal::CostRecord& cost : costs) values.push_back(cost.value);
              return FunctionScope::Arguments{{"costs", values}};
            }};
  }

  // A branch may rightly have no cost.
  internal::Objective objective() const {
    TORCH_CHECK(!costs.empty() || !owner->control_flow().empty(),
                "surrogate: the graph has no cost; call add_cost first");
    return {draws, costs};
  }

  absl::flat_hash_map<std::string, int64_t> occurrences;
  internal::Conditions conditions;
  std::vector<internal::DrawRecord> draws;
  std::vector<internal::CostRecord> costs;
};

Graph::Graph() : Graph(Options()) {}

Graph::Graph(int64_t particles) : Graph(Options{.particles = particles}) {}

Graph::Graph(Options options) : state_(std::make_unique<State>()) {
  TORCH_CHECK(options.particles > 0, "Graph: particles must be at least 1, but is ",
              options.particles);
  TORCH_CHECK(options.max_elements > 0, "Graph: max_elements must be at least 1, but is ",
              options.max_elements);
  if (options.particles > 1) state_->particles.emplace("particles", options.particles);
  state_->generator = std::move(options.generator);
  state_->owner = std::make_shared<internal::DrawOwner>(options.max_elements);
}

Graph::~Graph() = default;
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;

Graph::State& Graph::state() const {
  TORCH_CHECK(state_ != nullptr, "Graph: this graph was moved from; use the one it was moved to");
  return *state_;
}

const std::optional<Plate>& Graph::particles() const { return state().particles; }

at::Tensor Graph::sample(const std::string& name, const Distribution& distribution) {
  return Pathwise::fits(distribution) ? sample(name, distribution, Pathwise())
                                      : sample(name, distribution, ScoreFunction());
}

at::Tensor Graph::sample(const std::string& name, const Distribution& distribution,
                         const Estimator& estimator) {
  State& graph = state();
  const std::vector<at::Tensor> parameters = distribution.parameters();
  const auto arguments = [&] {
    return FunctionScope::Arguments{{"name", name},
                                    {"distribution", distribution.name()},
                                    {"parameters", parameters},
                                    {"estimator", estimator.name()}};
  };
  FunctionScope scope("aleator::sample", arguments, &kDrawStyle);
  const Site site({.graph = &graph, .name = name, .occurrence = graph.occurrences[name]},
                  distribution);
  Dependence parents = graph.owner->control_flow();
  for (const at::Tensor& parameter : parameters) parents.add(dependence_of(parameter));

  Draw draw = estimator.draw(site);
  TORCH_CHECK(draw.value.defined() && (!draw.log_prob.defined() || draw.log_prob.dim() == 0),
              "sample '", name, "': the estimator must give a value, and a log_prob that is one ",
              "scalar for each sample or undefined");
  at::Tensor value = draw.value;
  for (const Plate& plate : site.state().plates) value = expand(value, plate);
  parents.add(dependence_of(value).without_paths());
  if (draw.log_prob.defined()) parents.add(dependence_of(draw.log_prob).without_paths());
  graph.check_own(parents, "sample", name);

  const internal::SourceSet source = internal::make_source(name, graph.owner, graph.draws.size());
  Dependence dependence = parents;
  dependence.add(Dependence(source));
  internal::Paths& paths = dependence.paths();
  if (!value.requires_grad() || !at::GradMode::is_enabled()) {
    paths.end();
  } else if (paths.attached == parents.sources()) {
    paths.attached = dependence.sources();
  } else {
    paths.add({.attached = source});
  }
  graph.conditions.add(site, draw, graph.draws.size());
  graph.draws.push_back({
      .name = name,
      .distribution = distribution.name(),
      .estimator = estimator.name(),
      .parents = parents.sources(),
      .sources = dependence.sources(),
      .plates = plates_of(value),
      .log_prob = draw.log_prob.defined() ? without_dependence(draw.log_prob) : at::Tensor(),
      .correction = std::move(draw.correction),
      .baseline = draw.log_prob.defined() ? std::move(draw.baseline) : nullptr,
      .differentiates_credits = draw.differentiates_credits,
  });
  ++graph.occurrences[name];
  // A copy, because the caller may write to it, and `log_prob` has saved the original.
  return scope.returns(internal::fresh_result(internal::cpu::clone(internal::physical_of(value)),
                                              plates_of(value), std::move(dependence)));
}

void Graph::add_cost(const std::string& name, const at::Tensor& cost) {
  State& graph = state();
  const auto arguments = [&] { return FunctionScope::Arguments{{"name", name}, {"cost", cost}}; };
  FunctionScope scope("aleator::add_cost", arguments, &kCostStyle);
  TORCH_CHECK(cost.defined(), "add_cost '", name, "': the cost is undefined");
  internal::check_readable(cost, "add_cost");
  TORCH_CHECK(cost.numel() == 1 && !cost.is_complex(), "add_cost '", name,
              "': the cost must be one real scalar for each sample, but is ", cost.scalar_type(),
              " of shape ", cost.sizes(), "; reduce it with sum() or mean(), or hide a batch ",
              "dimension with independent()");
  Dependence dependence = graph.owner->control_flow();
  dependence.add(dependence_of(cost));
  // A copy, because the caller may go on writing to a running total.
  const at::Tensor& physical = internal::physical_of(cost);
  at::Tensor value = cost.is_floating_point() ? internal::cpu::clone(physical)
                                              : physical.to(c10::get_default_dtype_as_scalartype());
  if (cost.dim() > 0) value = value.reshape(plates_of(cost).sizes());
  value = graph.account_for_weights(for_the_record(std::move(value), plates_of(cost)), dependence);
  // A mean would drop a bad value of weight 0, where the surrogate could no longer find it.
  const auto probes = [&](const Plate& plate) { return graph.conditions.probes(plate); };
  if (std::ranges::any_of(plates_of(value), probes))
    internal::check_finite("add_cost", name, value);
  graph.check_own(dependence, "add_cost", name);
  graph.conditions.check_cost(name, dependence, graph.draws);
  graph.costs.push_back({name, scope.returns(std::move(value)), std::move(dependence)});
}

at::Tensor Graph::surrogate() {
  const State& graph = state();
  FunctionScope scope = graph.announce_costs("aleator::surrogate");
  return scope.returns(graph.conditions.limit_derivatives(
      internal::build_surrogate(graph.objective()), graph.draws));
}

at::Tensor Graph::backward() {
  TORCH_CHECK(at::GradMode::is_enabled(),
              "backward: gradients are switched off; for the value alone, use surrogate()");
  FunctionScope scope = state().announce_costs("aleator::backward");
  if (!internal::has_tangents())
    return scope.returns(internal::back_propagate(state().objective()));
  // The tangent of a gradient is a second derivative.
  const at::Tensor total = surrogate();
  if (total.requires_grad()) total.backward();
  return scope.returns(total.detach());
}

std::string Graph::dot() const { return internal::plate_diagram(state().draws, state().costs); }

std::string Graph::credit_table() const {
  return internal::credit_table(state().draws, state().costs);
}

}  // namespace aleator
