// A tool for estimators that train parameters of their own.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator {

// One step's view of parameters that an estimator trains by itself, with Adam, so that the user's
// optimiser need not know of them. They are kept in the estimator's state, one set for each draw.
// Copies of a learner are the same step.
//
//   const Learner learner(state(), site, 1, [] { return at::zeros(1, at::kDouble); }, 0.01);
//   const at::Tensor guess = learner.parameters()[0];
//   // Later, in the draw's baseline or correction:
//   learner.learn((guess - cost).square(), cost);
class Learner {
 public:
  // Reads the `size` parameters that `state` keeps for `site`. If there are none yet, it calls
  // `initial` for a vector of them. `learning_rate` is Adam's.
  //
  // Throws if `state` has no kind or holds another number of parameters, if `size` is less than 1,
  // if `initial` gives anything but a plain vector of that size, or if `learning_rate` is negative.
  Learner(const EstimatorState& state, const Site& site, int64_t size,
          c10::function_ref<at::Tensor()> initial, double learning_rate);

  // Returns the parameters, as a float64 leaf that requires grad, on the device of the draw's.
  const at::Tensor& parameters() const { return parameters_; }
  // Returns the running mean of earlier steps' signals.
  double centre() const { return centre_tensor().item<double>(); }
  // Returns the running standard deviation of earlier steps' signals.
  double spread() const { return spread_tensor().item<double>(); }
  // Returns `centre` as a float64 scalar beside the parameters, which a compiled step can follow.
  at::Tensor centre_tensor() const;
  // Returns `spread` in the same way.
  at::Tensor spread_tensor() const;

  // Takes a step down the mean of `loss`, and notes `signal`, which is usually the cost. Only the
  // first call does anything, and only if `loss` requires grad. Throws if either is undefined, or
  // if the gradient of `loss` needs a second derivative that the model lacks.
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
