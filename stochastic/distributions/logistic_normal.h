#pragma once

#include "aleator/stochastic/distributions/normal.h"
#include "aleator/stochastic/distributions/transformed_distribution.h"

namespace aleator {

// A Normal of n elements, sent by stick-breaking onto the simplex of n + 1 classes.
class LogisticNormal : public TransformedDistribution {
 public:
  LogisticNormal(const Parameter& loc, const Parameter& scale);

  at::Tensor loc() const { return static_cast<const Normal&>(*base_dist()).loc(); }
  at::Tensor scale() const { return static_cast<const Normal&>(*base_dist()).scale(); }

  std::string name() const override { return "LogisticNormal"; }
};

}  // namespace aleator
