// What a draw is credited with, and the ways to lower the variance of that.
#pragma once

#include <functional>
#include <map>
#include <variant>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator {

// Some of a draw's downstream costs, which are those that depend on it, added up.
struct Credit {
  // One scalar for each index of the draw's plates other than `mixed`. Any other plates are
  // averaged out. Along an ordered plate, a draw with no `Draw::correction` gets the cost to go.
  at::Tensor cost;
  // The draw's plates that were reduced on the way to these costs, newest first. Along them the
  // costs depend on every index of the draw, so a term for them is summed, not averaged.
  std::vector<Plate> mixed;

  // Returns the factor that turns an average over the `mixed` plates into a sum: the product of
  // their sizes, leaving out those whose indices weigh 1 already.
  double scale() const;
};

// Returns what the score of one sample is multiplied by: the `credits` added up, and averaged over
// any plate that is not among `plates`. Without any credit, it is 0. Throws unless each credit's
// cost is one scalar for each sample.
at::Tensor total_cost(c10::ArrayRef<Credit> credits, c10::ArrayRef<Plate> plates);

// The baseline that is the mean cost at the other indices of a plate.
struct OtherSamples {
  // The plates to compare across, best first. Each cost takes the first that it does not mix.
  c10::SmallVector<Plate, 2> plates;
  // The name of the draw, for errors.
  std::string draw;
  // Whether a cost that mixes them all throws. Otherwise it has no baseline.
  bool required = false;
  // Whether the plate is the user's, so that an index which is masked throughout is left out.
  bool padded = false;
  // Returns the baseline for all the costs that reduce the first plate, as
  // `ext::objective_of_others` does; or an undefined tensor. It may be null.
  std::function<at::Tensor()> of_group;
};

// The time steps of a draw: those of its ordered plate, those of a loop of draws of one name, or
// else one. A *sequence* is a vector over the steps, which keeps the draw's other plates. Only
// `inputs` have gradients.
struct Rollout {
  // The sequence of each step's own cost.
  at::Tensor costs;
  // A scalar: the total of the costs that belong to no step. Undefined if there is none.
  at::Tensor final_cost;
  // The sequence of whether each step counts. Undefined without a mask.
  at::Tensor alive;
  // For a rule that leaves loops apart, a scalar: whether any draw of this name counts at any step.
  // Undefined for everywhere.
  at::Tensor members;
  // For a rule that `weighs_ratios`, the sequence of log(this policy / the behavior policy).
  // Undefined without `behavior_log_prob`.
  at::Tensor log_ratio;
  // The sequence of each of the rule's inputs. Where a loop's step lacks one, it is 0.
  std::map<std::string, at::Tensor> inputs;
};

// What an `AdvantageRule` makes of a rollout.
struct Advantages {
  // The sequence that the steps' scores are multiplied by, in units of cost.
  at::Tensor values;
  // The sequence of how much of the next step's advantage each one includes, by which the graph
  // applies importance weights. Undefined for 1.
  at::Tensor carry;
  // A scalar whose gradient is added to the graph's, such as a critic's loss. It may be undefined.
  at::Tensor loss;
};

// Replaces a draw's downstream costs by advantages, which it works out from each step's cost. See
// examples/v_trace.cc.
struct AdvantageRule {
  // The name for errors.
  std::string name;
  // The rule itself. It is called when the gradient is taken.
  std::function<Advantages(const Rollout&)> advantages;
  // Tensors with one scalar for each sample, such as a critic's values, to be laid out by step.
  std::map<std::string, at::Tensor> inputs;
  // Numbers on which all the steps of a loop must agree, since the first step's rule serves all.
  std::map<std::string, double> settings;
  // Whether a loop of draws of one name is one rollout. A cost belongs to the last draw before it.
  bool joins_loops = true;
  // Whether the rule applies `Rollout::log_ratio` itself, in place of the graph's weights.
  bool weighs_ratios = false;
  // Whether the advantage is the cost to go less a baseline, so that every derivative is unbiased.
  bool only_subtracts = false;
  // Whether asking for a second derivative throws.
  bool first_order_only = false;
  // Whether a single step is most likely a slip, as it is with a discount. The graph then throws.
  bool expects_steps = false;
  // Whether it looks at the costs. If not, it sees zeros, and the graph needs no cost.
  bool reads_costs = true;
};

// How one draw's score is kept from the full noise of its costs: not at all, by a guess, by
// `OtherSamples`, or by an `AdvantageRule`.
class Estimate {
 public:
  // A function that returns a guess at each sample's cost which does not depend on that sample; or
  // an undefined tensor. A guess that requires grad is given the gradient of its squared error.
  using Guess = std::function<at::Tensor(c10::ArrayRef<Credit>)>;

  // Makes none.
  Estimate(std::nullptr_t /*none*/ = nullptr) {}
  // Makes one from a function, as `Guess` describes it.
  template <std::convertible_to<Guess> Function>
    requires(!std::same_as<Function, Estimate>)
  Estimate(Function guess) {
    if (Guess function = std::move(guess)) kind_ = std::move(function);
  }
  // Makes one that compares samples. Throws unless it has plates, each of at least 2 indices.
  Estimate(OtherSamples others);
  // Makes one from a rule, with copies of its inputs; undefined ones are dropped. Throws if the
  // rule has no function, or unless each input is one scalar for each sample.
  Estimate(AdvantageRule rule);

  // Returns whether there is one.
  explicit operator bool() const { return kind_.index() != 0; }
  // Returns whether there is none.
  bool operator==(std::nullptr_t) const { return kind_.index() == 0; }
  // Returns the guess for these `credits`. Throws for a rule, which needs more than credits hold.
  at::Tensor operator()(c10::ArrayRef<Credit> credits) const;

  // Returns the comparison, or null for another kind.
  const OtherSamples* others() const { return std::get_if<OtherSamples>(&kind_); }
  // Returns the rule, or null for another kind.
  const AdvantageRule* rule() const {
    const auto* shared = std::get_if<std::shared_ptr<const AdvantageRule>>(&kind_);
    return shared != nullptr ? shared->get() : nullptr;
  }

 private:
  std::variant<std::monostate, Guess, OtherSamples, std::shared_ptr<const AdvantageRule>> kind_;
};

}  // namespace aleator
