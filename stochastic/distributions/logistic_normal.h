// The logistic-normal distribution.
#pragma once

#include "aleator/stochastic/distributions/normal.h"
#include "aleator/stochastic/distributions/transformed_distribution.h"

namespace aleator {

// A normal vector of n elements, sent by stick-breaking onto the simplex of n + 1 classes. The n
// elements lie along the last dimension of the parameters, and n is 1 if they have none. An event
// is a vector of length n + 1, in the dtype of the parameters. The distribution has no `mean`,
// `variance`, `mode`, `entropy`, `cdf`, `icdf` or `enumerate_support`.
class LogisticNormal : public TransformedDistribution {
 public:
  // `loc` is the mean of the normal vector, and must be finite. `scale` is the standard deviation
  // of each of its elements, and must be positive and finite. Throws `c10::Error` if a parameter is
  // invalid, or if their shapes do not broadcast.
  LogisticNormal(const Parameter& loc, const Parameter& scale);

  // The mean of the normal vector.
  at::Tensor loc() const { return static_cast<const Normal&>(*base_dist()).loc(); }
  // The standard deviation of each element of the normal vector.
  at::Tensor scale() const { return static_cast<const Normal&>(*base_dist()).scale(); }

  std::string name() const override { return "LogisticNormal"; }
  std::shared_ptr<Distribution> shared_copy() const override {
    return internal::copy_unless_subclass(*this);
  }
};

}  // namespace aleator
