#pragma once

#include "aleator/stochastic/distributions/gamma.h"

namespace aleator {

// Gamma(df / 2, 1 / 2).
class Chi2 : public Gamma {
 public:
  explicit Chi2(const Parameter& df);

  at::Tensor df() const { return concentration().mul(2); }
};

}  // namespace aleator
