// What a gradient estimator is to a graph.
//
// Note [Estimators]
// An estimator has three means, and may use any mix. It chooses the samples, on a plate whose
// weights it also chooses and which may be differentiable. It gives a log-probability l, by which
// every cost that depends on the draw is multiplied as exp(l - detach(l)): 1 in value, and the
// likelihood ratio to every order of derivative. And once those costs are known, it adds a term of
// value 0: a baseline, a control variate, a gradient of its own making, or a loss for its own
// parameters. The graph knows no estimator by name.
#pragma once

#include <functional>

#include "aleator/stochastic/site.h"

namespace aleator {

// Some of the costs that depend on a draw, added up.
struct Credit {
  // One scalar for each index of the draw's plates but `mixed`; other plates are averaged out.
  at::Tensor cost;
  // The draw's plates that were reduced on the way to these costs, newest first. Along them the
  // costs depend on every index of the draw, so a term for them is summed, not averaged.
  std::vector<Plate> mixed;
};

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
  // Whether the correction needs the credits' gradients; otherwise they may be detached.
  bool differentiates_credits = false;
};

// Estimators are passed as temporaries, so one that keeps state shares it between its copies, and a
// correction must not refer to the estimator or the site.
class Estimator {
 public:
  virtual ~Estimator() = default;

  virtual Draw draw(const Site& site) const = 0;

  // As in traces and diagrams. By default, the name of its class.
  virtual std::string name() const;

  // Tensors of its own that the user's optimiser should train.
  virtual std::vector<at::Tensor> parameters() const { return {}; }
};

}  // namespace aleator
