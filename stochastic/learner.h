// Parameters that an estimator trains by itself, with Adam, so that the user's optimiser need not
// know of them. They are kept in its state, one set for each draw.
//
//   const Learner learner(state(), site, 1, [] { return at::zeros(1, at::kDouble); }, 0.01);
//   const at::Tensor guess = learner.parameters()[0];
//   ...  // and in the draw's baseline or correction:
//   learner.learn((guess - cost).square(), cost);
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// One step's view of them. Copies are the same step.
class Learner {
 public:
  // `initial` makes a float64 vector of this size, and is called only before the first step.
  Learner(const EstimatorState& state, const Site& site, int64_t size,
          c10::function_ref<at::Tensor()> initial, double learning_rate);

  // A leaf that requires grad, on the device of the draw's parameters.
  const at::Tensor& parameters() const { return parameters_; }
  // The running mean and standard deviation of earlier steps' signals.
  double centre() const { return centre_tensor().item<double>(); }
  double spread() const { return spread_tensor().item<double>(); }
  // The same as float64 scalars on the host, which a compiled step can follow.
  at::Tensor centre_tensor() const;
  at::Tensor spread_tensor() const;

  // Takes a step down the mean of `loss`, and notes `signal`, which is usually the cost. Only the
  // first call does anything.
  void learn(const at::Tensor& loss, const at::Tensor& signal) const;

 private:
  EstimatorState::Slot slot_;
  at::Tensor start_;
  at::Tensor parameters_;
  double learning_rate_;
  // For errors: "sample 'z': Rebar".
  std::string user_;
  std::shared_ptr<bool> learned_ = std::make_shared<bool>(false);
};

}  // namespace aleator
