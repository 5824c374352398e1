// The interface between a graph and a gradient estimator.
#pragma once

#include "aleator/stochastic/credit.h"
#include "aleator/stochastic/estimator_state.h"
#include "aleator/stochastic/site.h"

namespace aleator {

// What an estimator returns for one site. Only `value` is required.
struct Draw {
  // What `Graph::sample` returns, once expanded over any plate of the site that it lacks. The
  // gradient may flow through the value, or through the weights of its plate.
  at::Tensor value;
  // One scalar for each sample, from which the graph adds a score term for each cost that depends
  // on the draw. Leave it undefined for no score term.
  at::Tensor log_prob;

  // A control variate, or a loss for the estimator's own parameters. It returns a scalar of value 0
  // for each sample, which the graph averages and adds to the surrogate, or an undefined tensor. It
  // is given one credit for each way that plates were mixed. There may be none: control flow can
  // skip every cost, and a baseline is unbiased only if it is added then too.
  std::function<at::Tensor(c10::ArrayRef<Credit>)> correction;
  // The commonest correction, which needs a `log_prob`: a function that guesses each sample's cost,
  // a comparison with other samples, or a rule of advantages.
  Estimate baseline;

  // Whether `correction` needs the credits' gradients. A cost that detaches the draw then throws.
  bool differentiates_credits = false;
  // Whether only first derivatives are right. Asking for a second then throws.
  bool first_order_only = false;
  // Whether weighted sums over the plate that the draw added are exact. A cost that reduces a
  // weighted plate of samples throws unless they are.
  bool exact = false;
  // Whether samples of weight 0 matter too, so that their costs must be finite.
  bool probes = false;
  // Whether `correction` stands in for the score in the costs' own `Graph::log_prob`. It is then
  // one number for the whole graph, to which no mask applies.
  bool replaces_score = false;
};

// When an estimator is known to be unbiased. The checker takes its word for that.
enum class Guarantee : uint8_t {
  // Never.
  kNone,
  // If the costs are continuous in the draw.
  kSmoothCosts,
  // For any cost that the graph accepts.
  kAnyCost
};

// The base of every gradient estimator. To write one, override `draw`. This one is the score
// function without a baseline:
//
//   class Reinforce final : public Estimator {
//    public:
//     Draw draw(const Site& site) const override {
//       const at::Tensor value = site.sample({});
//       return {.value = value, .log_prob = site.log_prob(value)};
//     }
//   };
//
// Note [Estimators]
//
// An estimator has three means, and may use any mix. The objective knows no estimator by its type
// or name.
//
// - It chooses the samples, on a plate whose weights it also chooses and which may be
//   differentiable.
// - It gives a log-probability `l`. The graph then multiplies every cost that depends on the draw
//   by `exp(l - detach(l))`, which is 1 in value and the likelihood ratio to every order of
//   derivative.
// - Once those costs are known, it adds a term of value 0, whose gradient has the mean 0 for the
//   model's parameters: a baseline, a control variate, or a loss for parameters of its own.
class Estimator {
 public:
  // Makes an estimator that keeps nothing between steps.
  Estimator() = default;
  // Makes an estimator that keeps `state` between steps, and shares it with its copies.
  explicit Estimator(EstimatorState state) : state_(std::move(state)) {}
  virtual ~Estimator() = default;

  // Makes the draw for `site`, written as if for one index of the site's plates. It should throw if
  // the distribution does not fit. Estimators are passed as temporaries, so the functions in the
  // result must not refer to the estimator or to the site.
  virtual Draw draw(const Site& site) const = 0;

  // Returns the name for traces, diagrams and reports. By default, it is the name of the class.
  virtual std::string name() const;
  // Returns whether the gradient is biased by design.
  virtual bool biased() const { return false; }
  // Returns when it is known to be unbiased. Leave it as it is to have the checker find out.
  virtual Guarantee guarantee() const { return Guarantee::kNone; }

  // Returns a copy of what the estimator has learned, for a checkpoint.
  StateDict state_dict() const { return state_.state_dict(); }
  // Replaces what it has learned. See `EstimatorState::load_state_dict` for what throws.
  void load_state_dict(const StateDict& state) const { state_.load_state_dict(state); }
  // Writes what it has learned to the file `path`, atomically. Throws if that cannot be written.
  void save(const std::filesystem::path& path) const { state_.save(path); }
  // Reads a file that `save` wrote. See `EstimatorState::load` for what throws.
  void load(const std::filesystem::path& path) const { state_.load(path); }

  // Returns the state that the estimator shares with its copies.
  const EstimatorState& state() const { return state_; }

 private:
  EstimatorState state_;
};

// Holds an estimator of any class. It converts implicitly from an estimator, which it copies.
using AnyEstimator = internal::Shared<Estimator>;

// Returns `t - t.detach()`: 0 in value, even where `t` is infinite, with the derivatives of `t`.
at::Tensor gradient_only(const at::Tensor& t);

// Returns the draw of the score function for `value`. It leaves out a score that nothing needs.
Draw scored_draw(const at::Tensor& value, const at::Tensor& log_prob, Estimate baseline);

// Returns the name of a class, without its namespaces.
std::string name_of_class(const std::type_info& type);

}  // namespace aleator
