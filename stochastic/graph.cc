#include "aleator/stochastic/graph.h"

#include <ATen/core/grad_mode.h>
#include <absl/container/flat_hash_map.h>

#include <mutex>

#include "aleator/dispatch/step.h"
#include "aleator/stochastic/conditions.h"
#include "aleator/stochastic/diagram.h"
#include "aleator/stochastic/estimators/pathwise.h"
#include "aleator/stochastic/estimators/score_function.h"
#include "aleator/stochastic/first_order.h"
#include "aleator/stochastic/raw.h"
#include "aleator/stochastic/surrogate.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/stacking.h"

namespace aleator {
namespace {

using internal::Dependence;
using internal::dependence_of;
using internal::plates_of;
using internal::Step;
using internal::Tracked;

// Everything the program has read, and so may have branched on. Tensors can outlive their graph and
// be read on any thread, so they hold this rather than the graph.
class ControlFlow final : public internal::Observer {
 public:
  void on_read(const Dependence& dependence) override {
    Dependence seen = dependence;
    at::GradMode::is_enabled() ? seen.paths().cut_all() : seen.paths().detach_all();
    const std::lock_guard lock(mutex_);
    if (open_) read_.add(seen);
  }
  Dependence read() {
    const std::lock_guard lock(mutex_);
    return read_;
  }
  // Breaks the cycle from here through the sources that were read.
  void close() {
    const std::lock_guard lock(mutex_);
    open_ = false;
    read_ = {};
  }

 private:
  std::mutex mutex_;
  Dependence read_;
  bool open_ = true;
};

// The graph keeps dependence apart from values, so that its own arithmetic merges none. No user
// sees these, so they also do without the mirror of Note [Wrappers and autograd].
at::Tensor for_the_record(at::Tensor stacked, const internal::PlateSet& plates) {
  return at::Tensor(c10::make_intrusive<Tracked>(std::move(stacked), plates, Dependence()));
}

at::Tensor without_dependence(const at::Tensor& t) {
  return for_the_record(internal::stacked_of(t), plates_of(t));
}

}  // namespace

struct Graph::State {
  ~State() { control_flow->close(); }

  void check_own(const Dependence& dependence, const char* operation,
                 const std::string& name) const {
    const internal::Source* foreign = dependence.foreign_source(control_flow.get());
    TORCH_CHECK(foreign == nullptr, operation, " '", name, "': depends on the draw '",
                foreign->label, "' of another graph, which this one cannot credit; make both in ",
                "one graph, or use unwrap() to treat the earlier value as data");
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

  Step step_on_costs(std::string_view name) const {
    return {name, [&] {
              std::vector<at::Tensor> values;
              for (const internal::CostRecord& cost : costs) values.push_back(cost.value);
              return Step::Arguments{{"costs", values}};
            }};
  }

  Options options;
  std::optional<Plate> particles;
  std::shared_ptr<ControlFlow> control_flow = std::make_shared<ControlFlow>();
  absl::flat_hash_map<std::string, int64_t> occurrences;
  std::map<std::string, std::any> shared;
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
  state_->options = std::move(options);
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
    return Step::Arguments{{"name", name},
                           {"distribution", distribution.name()},
                           {"parameters", parameters},
                           {"estimator", estimator.name()}};
  };
  Step step("aleator::sample", arguments, CallKind::kDraw);
  Site site;
  site.name_ = name;
  site.occurrence_ = graph.occurrences[name];
  site.generator_ = graph.options.generator;
  site.particles_ = graph.particles;
  site.max_elements_ = graph.options.max_elements;
  site.shared_ = &graph.shared;
  if (graph.particles) site.plates_.add(*graph.particles, "sample");
  site.set_distribution(distribution);
  Dependence parents = graph.control_flow->read();
  for (const at::Tensor& parameter : parameters) parents.add(dependence_of(parameter));

  Draw draw = estimator.draw(site);
  TORCH_CHECK(draw.value.defined() && (!draw.log_prob.defined() || draw.log_prob.dim() == 0),
              "sample '", name, "': the estimator must give a value, and a log_prob that is one ",
              "scalar for each sample or undefined");
  at::Tensor value = draw.value;
  for (const Plate& plate : site.plates_) value = expand(value, plate);
  parents.add(dependence_of(value).without_paths());
  if (draw.log_prob.defined()) parents.add(dependence_of(draw.log_prob).without_paths());
  graph.check_own(parents, "sample", name);

  Dependence dependence(name, graph.control_flow, graph.draws.size());
  dependence.add(parents);
  value.requires_grad() && at::GradMode::is_enabled() ? dependence.attach_newest()
                                                      : dependence.paths().end();
  graph.conditions.add(site, draw, graph.draws.size());
  graph.draws.push_back({
      .name = name,
      .distribution = distribution.name(),
      .estimator = estimator.name(),
      .parents = std::move(parents),
      .plates = plates_of(value),
      .log_prob = draw.log_prob.defined() ? without_dependence(draw.log_prob) : at::Tensor(),
      .correction = std::move(draw.correction),
      .baseline = draw.log_prob.defined() ? std::move(draw.baseline) : nullptr,
      .differentiates_credits = draw.differentiates_credits,
  });
  ++graph.occurrences[name];
  // A copy, because the caller may write to it, and `log_prob` has saved the original.
  return step.returns(internal::fresh_result(internal::snapshot(internal::stacked_of(value)),
                                             plates_of(value), std::move(dependence)));
}

void Graph::add_cost(const std::string& name, const at::Tensor& cost) {
  State& graph = state();
  const auto arguments = [&] { return Step::Arguments{{"name", name}, {"cost", cost}}; };
  Step step("aleator::add_cost", arguments, CallKind::kCost);
  TORCH_CHECK(cost.defined(), "add_cost '", name, "': the cost is undefined");
  internal::check_readable(cost, "add_cost");
  TORCH_CHECK(cost.numel() == 1 && !cost.is_complex(), "add_cost '", name,
              "': the cost must be one real scalar for each sample, but is ", cost.scalar_type(),
              " of shape ", cost.sizes(), "; reduce it with sum() or mean(), or hide a batch ",
              "dimension with independent()");
  Dependence dependence = graph.control_flow->read();
  dependence.add(dependence_of(cost));
  // A copy, because the caller may go on writing to a running total.
  const at::Tensor& stacked = internal::stacked_of(cost);
  at::Tensor value = cost.is_floating_point() ? internal::snapshot(stacked)
                                              : stacked.to(c10::get_default_dtype_as_scalartype());
  if (cost.dim() > 0) value = value.reshape(plates_of(cost).sizes());
  value = graph.account_for_weights(for_the_record(std::move(value), plates_of(cost)), dependence);
  // A mean would drop a bad value of weight 0, where the surrogate could no longer find it.
  const auto probes = [&](const Plate& plate) { return graph.conditions.probes(plate); };
  if (std::ranges::any_of(plates_of(value), probes))
    internal::check_finite("add_cost", name, value);
  graph.check_own(dependence, "add_cost", name);
  graph.conditions.check_cost(name, dependence, graph.draws);
  graph.costs.push_back({name, step.returns(std::move(value)), std::move(dependence)});
}

at::Tensor Graph::surrogate() {
  State& graph = state();
  // A branch may rightly have no cost.
  TORCH_CHECK(!graph.costs.empty() || !graph.control_flow->read().empty(),
              "surrogate: the graph has no cost; call add_cost first");
  Step step = graph.step_on_costs("aleator::surrogate");
  return step.returns(graph.conditions.limit_derivatives(
      internal::build_surrogate(graph.draws, graph.costs), graph.draws));
}

at::Tensor Graph::backward() {
  TORCH_CHECK(at::GradMode::is_enabled(),
              "backward: gradients are switched off; for the value alone, use surrogate()");
  Step step = state().step_on_costs("aleator::backward");
  at::Tensor total = internal::backward_first_order(state().draws, state().costs);
  if (total.defined()) return step.returns(std::move(total));
  total = surrogate();
  if (total.requires_grad()) total.backward();
  return step.returns(total.detach());
}

std::string Graph::dot() const { return internal::plate_diagram(state().draws, state().costs); }

std::string Graph::credit_table() const {
  return internal::credit_table(state().draws, state().costs);
}

}  // namespace aleator
