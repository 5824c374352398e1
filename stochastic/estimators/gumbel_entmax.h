// A relaxation by 1.5-entmax, which lies between softmax and sparsemax. Biased.
//
// Peters, Niculae and Martins, "Sparse Sequence-to-Sequence Models", 2019.
#pragma once

#include "aleator/stochastic/estimators/internal/relaxation.h"

namespace aleator {

class GumbelEntmax final : public internal::Relaxation {
 public:
  explicit GumbelEntmax(double temperature = 1, bool hard = false)
      : GumbelEntmax(Options{.temperature = temperature, .hard = hard}) {}
  explicit GumbelEntmax(Options options) : Relaxation("GumbelEntmax", options) {}

 private:
  at::Tensor to_simplex(const at::Tensor& scores) const override;
};

}  // namespace aleator
