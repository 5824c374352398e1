// What multiplies each step's score and advantage in a policy objective, such as PPO's clipped
// ratio.
#pragma once

#include <functional>

#include "aleator/stochastic/distributions/parameter.h"

namespace aleator {

// Returns the factor of a step's score and advantage. `log_ratio` is log(this policy / the behavior
// policy), and `advantage` is in units of cost. Both are scalars on the draw's plates, with 0 where
// it is masked. The result is one scalar for each sample, and is not differentiated.
using StepWeight =
    std::function<at::Tensor(const at::Tensor& log_ratio, const at::Tensor& advantage)>;

// PPO's `StepWeight`: the ratio, or 0 where that has passed a bound in the direction in which the
// advantage pushes it. A bound may be a tensor, so that a compiled step can anneal it.
//
// Schulman et al., "Proximal Policy Optimization Algorithms", 2017.
class Clip {
 public:
  // Clips the ratio to `1 - low` and `1 + high`. Throws unless each is one number, at least 0;
  // the error starts with `operation`.
  Clip(const Parameter& low, const Parameter& high, const std::string& operation = "score");
  // Clips it to 1 plus or minus `width`.
  Clip(double width) : Clip(width, width) {}
  // Does the same.
  Clip(const at::Tensor& width) : Clip(width, width) {}

  // Returns the weight.
  at::Tensor operator()(const at::Tensor& log_ratio, const at::Tensor& advantage) const;

 private:
  Parameter least_;
  Parameter most_;
};

}  // namespace aleator
