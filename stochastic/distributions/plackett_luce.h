#pragma once

#include "aleator/stochastic/distributions/internal/top_k.h"

namespace aleator {

// A ranking: the int64 indices of `k` items, each drawn by the softmax of those that are left.
//
// Plackett, "The Analysis of Permutations", 1975.
class PlackettLuce : public internal::TopKFamily {
 public:
  PlackettLuce(const at::Tensor& logits, int64_t k)
      : TopKFamily("PlackettLuce", logits, k, /*ordered=*/true) {}

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mode() const override;
  at::Tensor enumerate_support() const override { return over_batch(all_choices()); }

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
