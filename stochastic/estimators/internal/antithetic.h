// Pairs of binary outcomes from the noises u and 1 - u, for `Arm` and `DisArm`.
#pragma once

#include "aleator/stochastic/estimator.h"

namespace aleator::internal {

// Each is [pairs, variables], but the logits, which lack the first dimension. None has a gradient.
struct Pairs {
  at::Tensor noise;
  at::Tensor logits;
  at::Tensor first;
  at::Tensor second;
};

// The gradient of each logit is `coefficient` times the first outcome's cost minus the second's.
Draw draw_pairs(const Site& site, std::string_view estimator, int64_t pairs,
                c10::function_ref<at::Tensor(const Pairs&)> coefficient);

}  // namespace aleator::internal
