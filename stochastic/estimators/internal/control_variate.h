// What `Rebar`, `Relax` and `Lax` share.
#pragma once

#include "aleator/stochastic/estimators/baselines.h"
#include "aleator/stochastic/estimators/internal/network.h"
#include "aleator/stochastic/finite_support.h"

namespace aleator::internal {

// A baseline for what a control variate leaves of the cost: leave-one-out where that is valid, and
// otherwise a running mean.
class Remainder {
 public:
  Remainder(const Site& site, const std::optional<Plate>& samples)
      : others_(Baseline().prepare(site, samples)) {}

  at::Tensor baseline(c10::ArrayRef<Credit> credits, const at::Tensor& remainder,
                      const at::Tensor& mean) const;

 private:
  Baseline::Estimate others_;
};

// An outcome that is the largest of its perturbed log-probabilities z, with a control variate c(z).
//
// The variate's mean gradient is put back through z, less its gradient through a z that is drawn
// given the outcome. One z can serve as both, so c is evaluated once, and the two derivatives of
// z[i] by log_p[i] then differ by exp(z[i] - max z).
class GumbelControl {
 public:
  GumbelControl(const Site& site, const FiniteSupport& support,
                const std::optional<Plate>& samples);

  // [variables, classes]. Its gradient goes no further.
  const at::Tensor& perturbed() const { return perturbed_; }
  const at::Tensor& outcome() const { return outcome_; }
  const at::Tensor& log_prob() const { return log_prob_; }

  // The draw's correction. It also trains the learner, on the given signal.
  at::Tensor correct(c10::ArrayRef<Credit> credits, const at::Tensor& cost,
                     const at::Tensor& variate, const Learner& learner,
                     const at::Tensor& signal) const;

 private:
  Remainder remainder_;
  at::Tensor log_p_;
  at::Tensor perturbed_;
  at::Tensor outcome_;
  at::Tensor one_hot_;
  at::Tensor log_prob_;
};

}  // namespace aleator::internal
