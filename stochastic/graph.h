// One step's draws and costs, and the gradient of their expected sum.
//
//   Graph graph;
//   at::Tensor z = graph.sample("z", q, ScoreFunction({.samples = 4}));
//   graph.add_cost("error", (decoder(z) - x).square().sum());
//   at::Tensor loss = graph.backward();
//
// Make a new graph for each step. A graph is for one thread at a time, or it throws, and shares
// nothing with other graphs. It is not a record of the computation: autograd keeps that.
#pragma once

#include <memory>

#include "aleator/stochastic/estimators/baselines.h"

namespace aleator {

class Graph;
namespace internal {
const std::shared_ptr<GraphState>& state_of(const Graph& graph);
}

class Graph {
 public:
  struct Options {
    // With several, every draw is made once for each, on one plate that all draws share.
    int64_t particles = 1;
    // A draw throws if it would have more elements than this over all its plates. So does any
    // result that depends on a draw, if the sizes of its plates alone multiply past it, and any
    // table that summing out marginalized draws would need.
    int64_t max_elements = int64_t{1} << 26;
    OptionalGenerator generator;
    // Throw where a gradient may be wrong, instead of telling torch's warning handler.
    bool strict = false;
  };

  struct ScoreOptions {
    // By default, leave-one-out if the value has the graph's particles, and otherwise none.
    Baseline baseline;
    // The log-probability of the value under the policy that made it, if that was another. The
    // costs are then importance-weighted, without bias.
    at::Tensor behavior_log_prob;
    // With that, PPO's clipped ratio for each step instead. Biased.
    std::optional<double> clip;
  };

  // While it lives, the graph is under a mask.
  class [[nodiscard]] Mask {
   public:
    Mask(Graph& graph, const at::Tensor& alive);
    ~Mask();
    Mask(const Mask&) = delete;
    Mask& operator=(const Mask&) = delete;

   private:
    // Null while a checkpoint repeats the code.
    std::shared_ptr<internal::GraphState> graph_;
    uint64_t number_ = 0;
  };

  Graph();
  explicit Graph(int64_t particles);
  explicit Graph(Options options);
  ~Graph();
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;

  // A tracked tensor that depends on this draw, and has the tag `name`.
  at::Tensor sample(const std::string& name, const Distribution& distribution,
                    const Estimator& estimator);
  // With `Pathwise` where the distribution allows, else `ScoreFunction`.
  at::Tensor sample(const std::string& name, const Distribution& distribution);

  // A draw that was made elsewhere, such as by a rollout worker, for the score function. Returns
  // `value`, tracked. Anything may have been computed from it, so every cost of the graph depends
  // on it: index by index along the plates that they share, and on every index of the others.
  at::Tensor score(const std::string& name, const Distribution& distribution,
                   const at::Tensor& value, const ScoreOptions& options);
  at::Tensor score(const std::string& name, const Distribution& distribution,
                   const at::Tensor& value, const Baseline& baseline = {});

  // Draws and costs count only where `alive`, one boolean for each sample, holds. Masks nest.
  Mask mask(const at::Tensor& alive) { return {*this, alive}; }

  // `cost` is one scalar for each sample. Costs add up, each averaged over its plates.
  void add_cost(const std::string& name, const at::Tensor& cost);
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void add_cost(const std::string& name, Number cost) {
    add_number(name, static_cast<double>(cost));
  }
  // For logging: the estimate of each cost, as a plain scalar with no gradient. Namesakes add up.
  std::map<std::string, at::Tensor> costs() const;

  // The plate of the samples of `z`, which `sample` returned: of size 1 if it has one sample.
  Plate plate_of(const at::Tensor& z);
  struct LogProbOptions {
    // Leaves a gradient only through `z` itself: sticking the landing. First derivatives only.
    bool detach_parameters = false;
  };
  // The log-probability of that whole draw, as one scalar for each sample.
  at::Tensor log_prob(const at::Tensor& z, LogProbOptions options);
  at::Tensor log_prob(const at::Tensor& z, bool detach_parameters = false) {
    return log_prob(z, LogProbOptions{detach_parameters});
  }

  // Evidence, for the four functions that follow. Costs are not conditioned on it.
  void observe(const std::string& name, const Distribution& distribution, const at::Tensor& value);
  void factor(const std::string& name, const at::Tensor& log_weight);
  // The log-probability of the evidence so far, with the `Marginalize` draws summed out. It keeps
  // its other plates, but for plates of data that share such a draw: those it adds up.
  at::Tensor log_marginal();
  // Given the evidence, the probability of each outcome of a marginalized draw or a merged state.
  at::Tensor posterior(const at::Tensor& z);
  // A joint outcome of the marginalized draws: for each name, its values in the order drawn.
  using Outcomes = std::map<std::string, std::vector<at::Tensor>>;
  // The likeliest one, given the evidence; and a random one, which is a scored draw of this graph.
  Outcomes decode();
  Outcomes sample_posterior();

  // A plain scalar. Its value estimates the expected cost, and its derivatives estimate that
  // cost's.
  [[nodiscard]] at::Tensor surrogate();
  // Back-propagates the surrogate's gradient, and returns its value, detached.
  at::Tensor backward();

  // On a device, checks of values are read back together, every 100 steps, unless the graph is
  // strict. This reads now those of this thread's steps so far, and throws if one failed. So does
  // `costs`.
  static void check();

  // The draws, evidence, costs and plates so far, in plate notation, for Graphviz.
  std::string dot() const;
  // Which cost credits which draw, and along which plates it cannot tell one index from another.
  std::string credit_table() const;

  // The plate of particles, if there are several.
  const std::optional<Plate>& particles() const;

 private:
  friend const std::shared_ptr<internal::GraphState>& internal::state_of(const Graph& graph);
  internal::GraphState& state() const;
  void add_number(const std::string& name, double cost);
  std::shared_ptr<internal::GraphState> state_;
};

// One line, with the names of its draws and costs.
std::ostream& operator<<(std::ostream& out, const Graph& graph);

}  // namespace aleator
