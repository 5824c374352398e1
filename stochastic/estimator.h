// What a gradient estimator is to a graph.
//
// Note [Estimators]
// An estimator has three means, and may use any mix. It chooses the samples, on a plate whose
// weights it also chooses and which may be differentiable. It gives a log-probability l, by which
// every cost that depends on the draw is multiplied as exp(l - detach(l)): 1 in value, and the
// likelihood ratio to every order of derivative. And once those costs are known, it adds a term of
// value 0, whose gradient has mean 0 for the model's parameters: a baseline, a control variate, or
// a loss for parameters of its own. The graph knows no estimator by name.
#pragma once

#include <functional>

#include "aleator/stochastic/estimator_state.h"
#include "aleator/stochastic/site.h"

namespace aleator {

// Some of a draw's downstream costs, those that depend on it, added up.
struct Credit {
  // One scalar for each index of the draw's plates but `mixed`; other plates are averaged out.
  // Along an ordered plate, a draw with no `correction` gets the cost to go.
  at::Tensor cost;
  // The draw's plates that were reduced on the way to these costs, newest first. Along them the
  // costs depend on every index of the draw, so a term for them is summed, not averaged.
  std::vector<Plate> mixed;

  // What turns an average over those plates into a sum: the product of their sizes, but for those
  // whose indices weigh 1 already.
  double scale() const;
};

// What the score of one sample is multiplied by: the credits added up, and averaged over any plate
// that is not among `plates`. Without any credit, 0.
at::Tensor total_cost(c10::ArrayRef<Credit> credits, c10::ArrayRef<Plate> plates);

struct Draw {
  // What `Graph::sample` returns, once expanded over any plate of the site that it lacks.
  at::Tensor value;
  // One scalar for each sample; undefined for no score term.
  at::Tensor log_prob;
  // Returns a scalar of value 0 for each sample, which the graph averages and adds to the
  // surrogate; or an undefined tensor. There is one credit for each way that plates were mixed.
  // There may be none: control flow can skip every cost, and a baseline is unbiased only if it is
  // added then too.
  std::function<at::Tensor(c10::ArrayRef<Credit>)> correction;
  // The commonest correction, which needs a `log_prob`. It returns a guess at each sample's cost
  // that does not depend on that sample; or an undefined tensor. A guess that requires grad is
  // given the gradient of its squared error.
  std::function<at::Tensor(c10::ArrayRef<Credit>)> baseline;
  // Whether the correction needs the credits' gradients. A cost may then not detach the draw.
  bool differentiates_credits = false;
  // Whether only first derivatives are right, so that asking for a second must throw.
  bool first_order_only = false;
  // A cost may reduce a weighted plate that the draw added only if its weighted sums are `exact`.
  bool exact = false;
  // Whether samples of weight 0 matter too, so that their costs must be finite.
  bool probes = false;
};

// Estimators are passed as temporaries, so a correction must not refer to the estimator or the
// site.
class Estimator {
 public:
  Estimator() = default;
  explicit Estimator(EstimatorState state) : state_(std::move(state)) {}
  virtual ~Estimator() = default;

  virtual Draw draw(const Site& site) const = 0;

  // As in traces and diagrams. By default, the name of its class.
  virtual std::string name() const;
  // Whether its gradient is biased by design.
  virtual bool biased() const { return false; }

  // What it has learned, which its copies share: for a checkpoint, or in a file of its own. A
  // load that throws changes nothing.
  StateDict state_dict() const { return state_.state_dict(); }
  void load_state_dict(const StateDict& state) const { state_.load_state_dict(state); }
  void save(const std::filesystem::path& path) const { state_.save(path); }
  void load(const std::filesystem::path& path) const { state_.load(path); }

  const EstimatorState& state() const { return state_; }

 private:
  EstimatorState state_;
};

// `t - t.detach()`: 0 in value, even where `t` is infinite, with the derivatives of `t`.
at::Tensor gradient_only(const at::Tensor& t);

namespace internal {
// Throws unless one more than each of these counts is another number in their dtype.
void check_successors(const Site& site, std::string_view estimator, const at::Tensor& counts);
// These return their last argument, or throw.
int64_t at_least(int64_t least, std::string_view estimator, std::string_view option, int64_t count);
double positive(std::string_view estimator, std::string_view option, double number);
double not_negative(std::string_view estimator, std::string_view option, double number);
}  // namespace internal

}  // namespace aleator
