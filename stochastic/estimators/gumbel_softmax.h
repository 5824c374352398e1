// The Gumbel-softmax, or Concrete, relaxation. Biased.
//
// Jang, Gu and Poole, "Categorical Reparameterization with Gumbel-Softmax", 2017. Maddison, Mnih
// and Teh, "The Concrete Distribution", 2017.
#pragma once

#include "aleator/stochastic/estimators/internal/relaxation.h"

namespace aleator {

class GumbelSoftmax final : public internal::Relaxation {
 public:
  explicit GumbelSoftmax(double temperature = 1, bool hard = false)
      : GumbelSoftmax(Options{.temperature = temperature, .hard = hard}) {}
  explicit GumbelSoftmax(Options options) : Relaxation("GumbelSoftmax", options) {}

 private:
  at::Tensor to_simplex(const at::Tensor& scores) const override;
};

}  // namespace aleator
