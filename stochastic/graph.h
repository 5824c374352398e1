// The graph, which collects one step's draws and costs and estimates their gradient.
#pragma once

#include <memory>

#include "aleator/stochastic/estimators/baselines.h"
#include "aleator/stochastic/handlers/substitutes.h"
#include "aleator/stochastic/soften.h"
#include "aleator/stochastic/step_weight.h"

namespace aleator {

class Graph;
namespace internal {
struct GraphState;
struct HandlerNode;
Graph sharing(const Graph& graph);
const std::shared_ptr<GraphState>& state_of(const Graph& graph);
}  // namespace internal

// One step's draws and costs, and the gradient of their expected sum.
//
//   Graph graph;
//   at::Tensor z = graph.sample("z", q, ScoreFunction({.samples = 4}));
//   graph.add_cost("error", (decoder(z) - x).square().sum());
//   at::Tensor loss = graph.backward();
//
// Make a new graph for each step: once its gradient has been taken it is closed, and a further cost
// throws. Graphs share no state, so each thread can run its own. A graph is not a record of the
// computation: autograd keeps that. Costs, scores, baselines and weights are computed in at least
// float32, under autocast too.
//
// A method throws if another thread is using the graph, or if the graph was moved from. It also
// throws where the gradient would not be that of the expected cost; docs/warnings.md says more.
class Graph {
 public:
  // The settings of a graph.
  struct Options {
    // How many times the model is run side by side. With several, every draw is made once for each
    // particle, on one plate that all draws share. Use them for a long chain of draws, where plates
    // of samples would multiply.
    int64_t particles = 1;

    // A limit on size. A draw throws if it would have more elements than this over all its plates.
    // So does any result that depends on a draw, if the sizes of its plates alone multiply past the
    // limit, and any table that summing out marginalized draws would need.
    int64_t max_elements = int64_t{1} << 26;

    // The source of the draws' random numbers; by default, torch's default generator.
    OptionalGenerator generator;
    // By default the graph throws where its gradient may be wrong. With `false` it tells torch's
    // warning handler instead, wherever it can go on. With `true` it also throws at what is only
    // advice, and reads each check of a device's values at once.
    std::optional<bool> strict;
  };

  // The settings of `Graph::score`.
  struct ScoreOptions {
    // What is subtracted from the costs. By default, leave-one-out if the value has the graph's
    // particles, and otherwise nothing.
    Baseline baseline;

    // The log-probability of the value under the policy that made it, if that was another policy.
    // Each cost is then weighted by the likelihood ratio of all the steps that it depends on, in
    // `Graph::costs` too. That is unbiased if the other policy could take every action.
    at::Tensor behavior_log_prob;

    // With `behavior_log_prob`, gives each step PPO's ratio, clipped to 1 plus or minus this, and
    // leaves the logged costs unweighted. It may be a `Clip(low, high)`. It is biased.
    std::optional<Clip> clip;

    // Gives each step this factor in place of the ratio, as `clip` does. It is biased.
    StepWeight weight;
  };

  // The settings of `Graph::sample`.
  struct SampleOptions {
    // The draw is made for each index of these plates too, though its parameters lack them.
    std::vector<Plate> plates;
    // Says that all other plates of data share the draw on purpose, as giving any `plates` does. A
    // marginalized draw must say so if it lacks a plate of its evidence.
    bool shared = false;
  };

  // Keeps a handler switched on for as long as it lives. See `Graph::handle`.
  class [[nodiscard]] Guard {
   public:
    // Switches the handler off now, and throws what its `finish` does. A destructor cannot throw,
    // so without this call that error is a warning at once, and an error at the graph's next use.
    void close();
    ~Guard();
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    friend class Graph;
    Guard(std::shared_ptr<internal::GraphState> graph, std::shared_ptr<Handler> handler);

    std::shared_ptr<internal::GraphState> graph_;
    // Null once it is closed, and while a checkpoint repeats the code.
    std::shared_ptr<internal::HandlerNode> node_;
    int exceptions_ = std::uncaught_exceptions();
  };
  // The guard that `mask` returns.
  using Mask = Guard;

  // Makes an empty graph with the default options.
  Graph();
  // Makes an empty graph with this many `particles`. Throws if that is less than 1.
  explicit Graph(int64_t particles);
  // Makes an empty graph. Throws if `particles` or `max_elements` is less than 1.
  explicit Graph(Options options);
  ~Graph();
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;

  // Draws from `distribution`, once for each index of its parameters' plates and for each particle.
  // `estimator` chooses the samples and gives them their gradient; several samples add a plate of
  // their own. Returns a tracked tensor that depends on this draw and has the tag `name`. Names may
  // repeat, as they do in a loop.
  //
  //   at::Tensor z = graph.sample("z", Bernoulli::from_logits(logits), DisArm());
  //
  // Throws if the estimator does not fit the distribution, if the draw would pass `max_elements`,
  // if it has two ordered plates, if the mask has a plate of data that is to share it, or if it
  // depends on a draw of another graph.
  at::Tensor sample(const std::string& name, const Distribution& distribution,
                    const Estimator& estimator, const SampleOptions& options = {{}, false});

  // Draws one sample, with `Pathwise` if that fits the distribution and no cost jumps with the
  // draw, and otherwise with `ScoreFunction`. `credit_table` says which it was.
  at::Tensor sample(const std::string& name, const Distribution& distribution,
                    const SampleOptions& options = {{}, false});

  // Adds a draw that was made elsewhere, such as by a rollout worker, with the gradient of the
  // score function. `value` must have been drawn from `distribution`, unless `options` names
  // another policy. Returns `value`, tracked and with the tag `name`.
  //
  //   graph.score("action", Categorical::from_logits(logits), actions,
  //               {.behavior_log_prob = old_log_prob, .clip = 0.2});
  //   graph.add_cost("reward", -reward);
  //
  // Anything may have been computed from `value`, so every cost of the graph depends on it, even
  // one that was added earlier: index by index along the plates that they share, and on every index
  // of the others. docs/policies.md is the guide.
  //
  // Throws if `value` lacks a plate of the distribution or of the mask, does not end in the shape
  // of a draw, lies outside the support where it is not masked, or comes from another draw of this
  // graph. Also throws if the support moves with the parameters, if `behavior_log_prob` does not
  // match `value`, or if `clip` is not positive or comes without `behavior_log_prob`.
  at::Tensor score(const std::string& name, const Distribution& distribution,
                   const at::Tensor& value, const ScoreOptions& options);

  // Adds a draw that was made elsewhere, as above, with `baseline` as the only option.
  at::Tensor score(const std::string& name, const Distribution& distribution,
                   const at::Tensor& value, const Baseline& baseline = {});

  // Adds a draw that was made elsewhere, as above, of which only the log-probability is known.
  // `log_prob` has the draw's plates, and its elements add up. It must be computed with gradients
  // on. The result stands for the draw, and holds that log-probability without its gradient.
  at::Tensor score(const std::string& name, const at::Tensor& log_prob,
                   const ScoreOptions& options);
  // Does the same, with `baseline` as the only option.
  at::Tensor score(const std::string& name, const at::Tensor& log_prob,
                   const Baseline& baseline = {});

  // Returns what the score of the draw `z` is multiplied by, given the costs so far: its costs to
  // go less its baseline, before any likelihood ratio, `clip` or `weight` of its own. That is a
  // scalar on the draw's plates, in units of cost, with no gradient and no dependence, and 0 at a
  // masked step of `score`. It works under `NoGradGuard`, and `Advantage` takes it back.
  //
  // Throws unless `z` is the very tensor that this graph's `score` returned, or its `sample` for a
  // draw that has a score and depends on no marginalized one.
  at::Tensor advantage(const at::Tensor& z);

  // Returns a guard. While it lives, draws, evidence and costs count only where `alive` holds.
  // Masks nest.
  //
  //   const Graph::Mask mask = graph.mask(step < length);
  //   graph.add_cost("reward", -reward);
  //
  // A masked value may be NaN or outside the support, and so may the parameters of a distribution
  // that is made meanwhile. A masked `sample` is still drawn, so a cost that uses it gets its
  // gradient. A masked index still counts in its plate's size. Throws unless `alive` is one boolean
  // for each sample.
  Mask mask(const at::Tensor& alive);

  // Returns a guard. While it lives, a comparison `a > b` of a value that needs a gradient is a
  // Bernoulli draw named "soften", with the logit `(a - b) / width`; and likewise `<`, `>=` and
  // `<=`. That gives a threshold a gradient, with a bias of the order of the width squared.
  //
  //   const Softening soft = graph.soften(0.2, Coupled());
  //   at::Tensor order = stock < level;
  //
  // Throws unless `width` is positive and finite. A comparison throws if a checkpoint began after
  // this call.
  Softening soften(double width, const AnyEstimator& estimator);
  // Does the same, with the default estimator.
  Softening soften(double width);

  // Returns a guard. While it lives, `handler` sees each site before those that were switched on
  // earlier. Throws if it is null, or inside a checkpoint unless it `only_changes_sites`.
  Guard handle(std::shared_ptr<Handler> handler);

  // Returns a guard. While it lives, each `sample` that `values` names becomes evidence, as by
  // `observe`, and returns its value.
  //
  //   Graph::Guard seen = graph.condition({{"x", x}});
  //   model(graph);
  //   seen.close();
  //
  // A vector gives the successive draws of a name. The draw throws if its value does not fit its
  // shape, or the vector has run out. `Guard::close` throws if a name or a value was not used.
  Guard condition(Substitutes values);
  // Does what `condition` does, but adds no evidence.
  Guard intervene(Substitutes values);

  // For each name, its values in the order drawn.
  using Outcomes = std::map<std::string, std::vector<at::Tensor>>;
  // Returns a guard. While it lives, what `sample` and `score` return is added to `values`, which
  // must outlive it.
  Guard collect(Outcomes& values);

  // Adds `cost`, which is one scalar for each sample, to what is minimised. Costs add up, and each
  // is averaged over its plates by their weights. A cost credits only the draws that it depends on.
  // `name` is for `costs`, diagrams and errors, and may repeat.
  //
  //   graph.add_cost("error", (decoder(z) - x).square().sum());
  //
  // Throws if the cost is not one real scalar for each sample, lacks the mask's ordered plate, or
  // depends on a draw of another graph. The graph also throws, here or when it takes the
  // gradient, if the cost is NaN or infinite where it counts, reduces a plate of weighted samples
  // that is not exact, or depends on a jump that no draw's score can follow.
  void add_cost(const std::string& name, const at::Tensor& cost);

  // Adds a number as a cost. It adds to the gradient only under a mask, or in a branch on a draw.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void add_cost(const std::string& name, Number cost) {
    add_number(name, static_cast<double>(cost));
  }

  // Adds a term that is differentiated as it stands, and credited to no draw: a value loss, an
  // entropy bonus, weight decay, or a hand-written loss such as `-reward * log_prob`. Plates and
  // masks apply as to a cost. Its gradient is autograd's, and not that of its expectation.
  //
  //   graph.add_loss("entropy", -0.01 * policy.entropy());
  //
  // Throws if the loss is not one real scalar for each sample, lacks the mask's ordered plate, or
  // depends on a marginalized draw or on a draw of another graph.
  void add_loss(const std::string& name, const at::Tensor& loss);

  // Returns the estimate of each cost and loss by name, as a plain scalar with no gradient, for
  // logging. Those of one name add up. The weights of a plate of data along which draws were given
  // to `score` only shape the gradient: here each index whose weight is not 0 counts alike. It
  // calls `check`, and throws if that does.
  std::map<std::string, at::Tensor> costs() const;

  // Returns the plate of the samples of `z`, which has the size 1 if there is one sample. Throws
  // unless `z` is the very tensor that this graph's `sample` or `score` returned. Also throws if it
  // has only the samples of an earlier draw, or was given no estimator and has only the particles.
  Plate plate_of(const at::Tensor& z);
  // The settings of `Graph::log_prob`.
  struct LogProbOptions {
    // Whether the gradient passes only through `z` itself, which is called sticking the landing. It
    // gives first derivatives only, and throws inside an importance-weighted bound.
    bool detach_parameters = false;
  };

  // Returns the log-probability of the whole draw `z`, as one scalar for each sample.
  //
  //   graph.add_cost("loss", graph.log_prob(z) - log_joint(x, z));
  //
  // Throws unless `z` is the very tensor that this graph's `sample` or `score` returned, or if `z`
  // or a parameter has since been changed in place. A distribution class of your own must override
  // `shared_copy`, except under `ScoreFunction` and `Vimco`.
  at::Tensor log_prob(const at::Tensor& z, const LogProbOptions& options = {false});

  // Adds the evidence that `value` came from `distribution`. Evidence is for `log_marginal`,
  // `expect`, `posterior`, `decode` and `sample_posterior`, and the graph throws if its gradient
  // takes in none of them. Costs are not conditioned on it. docs/structured.md is the guide.
  //
  // With Aleator's distributions, a value that the parameters of only some outcomes or particles
  // rule out has the probability 0 for those, and the edge of a support that moves is a jump. Under
  // a mask, the padding may be anything. Throws if `value` does not fit the shape of a draw or lies
  // outside the support, if the evidence depends on a draw of another graph, or if a marginalized
  // draw lacks one of its plates of data and is not `shared`.
  void observe(const std::string& name, const Distribution& distribution, const at::Tensor& value);

  // Adds evidence as a log-weight. The logarithm of a condition requires that condition. Throws
  // unless `log_weight` is one floating-point scalar for each sample, or if it depends on a draw of
  // another graph.
  void factor(const std::string& name, const at::Tensor& log_weight);

  // The settings of `Graph::resample`.
  struct ResampleOptions {
    // It resamples only where the effective sample size is under this share of the particles.
    // Elsewhere they keep their weights. With 0, the filter is importance sampling.
    double below = 1;
    // Below 1, it shrinks the gradient that a particle inherits, which lowers the variance of a
    // long filter's gradient, and is biased. The likelihood itself stays unbiased.
    double discount = 1;
  };

  // Resamples the particles by the evidence so far, systematically, which makes a loop of `sample`
  // and `observe` a particle filter. Older values follow their ancestors. Returns the effective
  // sample size before resampling, with no gradient.
  //
  //   for (const at::Tensor& reading : readings.unbind()) {
  //     level = graph.sample("level", Normal(level, drift));
  //     graph.observe("reading", Normal(level, noise), reading);
  //     graph.resample();
  //   }
  //   graph.add_cost("nll", -graph.log_marginal());
  //
  // The estimate of the likelihood, and its gradient, are unbiased. Each index of a plate of data
  // that all the draws have gets a filter of its own. It does nothing while no evidence depends on
  // a sampled draw, so the same model can simulate. docs/structured.md is the guide.
  //
  // Throws if an option lies outside [0, 1], if the graph has one particle, if every weight is 0,
  // if a cost has the particles, or if a draw has samples or a control variate of its own. It sums
  // marginalized draws out, so a later use of one throws.
  at::Tensor resample(const ResampleOptions& options = {1, 1});

  // Returns the log-probability of the evidence so far, with the `Marginalize` draws summed out.
  // The result keeps its other plates, except for plates of data that share such a draw: over
  // those, it is the total. With no plate and no sampled draw left, it is a plain tensor. After
  // `resample`, it is the filter's estimate, which has neither the particles nor their draws.
  //
  //   at::Tensor z = graph.sample("z", Categorical::from_logits(logits), Marginalize());
  //   graph.observe("x", Normal(means.index({z}), 1), x);
  //   graph.add_cost("nll", -graph.log_marginal());
  //
  // Throws if the evidence is NaN or positive infinity, if the data of a minibatch share a
  // marginalized draw, or if the draws cannot be eliminated exactly within `max_elements`. Also
  // throws if the evidence depends on a finite draw that was given no estimator, or on a
  // probability of exactly 0 that has a derivative.
  at::Tensor log_marginal();

  // Returns the mean of `value` given the evidence so far, over the marginalized draws and over the
  // particles, which it makes a filter's. It is differentiable, and plain where `log_marginal`
  // would be. If the graph has one particle, or a cost on its particles, sampled draws stay as they
  // are, as for `posterior`. Once it has weighed the particles, `log_marginal` needs a `resample`.
  //
  //   at::Tensor filtered = graph.expect(level);
  //
  // Throws if nothing would then be left to average a sampled value over, if the evidence is
  // impossible, and where `log_marginal` or `resample` would.
  at::Tensor expect(const at::Tensor& value);

  // Returns a differentiable vector with the probability of each outcome of `z` given the evidence,
  // in the order of its plate. Asking for every step of a chain, at its end or as it grows, takes
  // linear time in all.
  //
  // Throws unless `z` is the very tensor that a `Marginalize` draw or `merge` returned. Also throws
  // if the evidence is impossible, in a particle filter, and where `log_marginal` would.
  at::Tensor posterior(const at::Tensor& z);

  // Returns the likeliest joint outcome of the marginalized draws, given the evidence. Masked
  // values mean nothing. Throws if no draw was marginalized, if the evidence is impossible, and
  // where `log_marginal` would.
  Outcomes decode();

  // Returns a random joint outcome given the evidence, for each particle. It is drawn in this graph
  // with the score function, so a cost on it has the right gradient; `unwrap` it to use it as data.
  // Throws where `decode` would.
  Outcomes sample_posterior();

  // Returns a plain scalar whose value estimates the expected cost, and whose derivatives estimate
  // that cost's, to every order that the estimators give. Taking a derivative of a higher order
  // throws.
  //
  //   (graph.surrogate() + weight_decay).backward();
  //
  // Throws if the graph has no cost (unless the model branched on a draw), if a cost or the total
  // is not finite, or if the costs do not suit a draw's estimator or baseline.
  [[nodiscard]] at::Tensor surrogate();

  // Adds the surrogate's gradient to each parameter's `grad()`, and returns the estimated cost,
  // detached. It is faster than `surrogate().backward()`.
  //
  //   optimiser.zero_grad();
  //   at::Tensor loss = graph.backward();
  //   optimiser.step();
  //
  // Throws if gradients are switched off, and where `surrogate` would.
  at::Tensor backward();

  // Multiplies a scalar by a loss scaler's factor, as Python's `GradScaler.scale` does.
  using Scaler = std::function<at::Tensor(const at::Tensor&)>;
  // Does the same, but the gradients come out multiplied by the factor of `scaler`, unless that is
  // null. The cost does not. Under float16, a mean of more than 16,384 samples throws without one,
  // since each sample's share would underflow in the backward pass.
  at::Tensor backward(const Scaler& scaler);

  // Reads the pending checks of this thread's steps, and throws if one failed. On a device, checks
  // of values are otherwise read back together every 100 steps, unless `strict` is set to true.
  static void check();

  // Returns a Graphviz diagram, in plate notation, of the draws with their estimators, the evidence
  // and the costs so far. Marginalized draws are dashed, and evidence is grey. An arrow that others
  // imply is left out, and a plate that lies across others gets a box in each.
  std::string dot() const;

  // Returns a table of which cost credits which draw. Along a mixed plate, which is one that was
  // reduced on the way, the cost credits every index of the draw and not just its own. That adds
  // variance. Beneath it is each draw that is scored because of a jump, with the operator.
  std::string credit_table() const;

  // Returns the plate of particles, or nothing if there is only one. `resample` replaces it.
  const std::optional<Plate>& particles() const;

 private:
  friend const std::shared_ptr<internal::GraphState>& internal::state_of(const Graph& graph);
  friend Graph internal::sharing(const Graph& graph);
  explicit Graph(std::shared_ptr<internal::GraphState> state) : state_(std::move(state)) {}
  internal::GraphState& state() const;
  void add_number(const std::string& name, double cost);
  std::shared_ptr<internal::GraphState> state_;
};

// Prints one line, with the names of the graph's draws, evidence and costs.
std::ostream& operator<<(std::ostream& out, const Graph& graph);

}  // namespace aleator
