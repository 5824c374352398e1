// Central differences with common random numbers: a reference that needs no estimator, for a model
// that is too large to enumerate.
#pragma once

#include "aleator/stochastic/checker_types.h"
#include "aleator/stochastic/internal/checker/measurement.h"

namespace aleator::internal {

class Differences {
 public:
  // The model is given `estimator`, whose draws keep only their number of samples. Throws if moving
  // the parameters in place would not show their effect.
  Differences(Experiment experiment, const Estimator& estimator, const CheckOptions& options);

  // One more estimate along each direction. It starts anew with half the step where the model
  // throws, or where twice the step shows that it is too long.
  void run();

  // Rows of 1 and -1; undefined where each element is moved alone.
  const at::Tensor& directions() const { return directions_; }
  const Moments& derivatives() const { return derivatives_; }
  // The standard error, with what the length of the step and rounding may add.
  at::Tensor error() const;
  // Where that rests on enough runs: most pairs of a discrete model's runs may not differ at all.
  at::Tensor is_informative() const;
  std::string description() const;

 private:
  double cost_at(const at::Tensor& move, uint64_t seed) const;
  double derivative_along(int64_t direction, double step, uint64_t seed);
  void halve(const at::Tensor& which);
  at::Tensor rounding() const;

  Experiment experiment_;
  const Estimator* estimator_;
  at::Tensor directions_;
  at::Tensor steps_;
  int halvings_left_;
  double epsilon_ = 0;
  double largest_cost_ = 0;
  Moments derivatives_;
  // Of the step's own error, which grows with its square.
  Moments truncation_;
};

}  // namespace aleator::internal
