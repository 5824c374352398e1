#pragma once

#include "aleator/stochastic/distributions/internal/top_k.h"

namespace aleator {

// A subset of `k` items, as a 0/1 vector in the dtype of the logits: independent Bernoullis, given
// that `k` of them are 1. Its probability is proportional to the exponential of its logits' sum.
//
// Ahmed et al., "SIMPLE: A Gradient Estimator for k-Subset Sampling", 2023.
class KSubset : public internal::TopKFamily {
 public:
  KSubset(const at::Tensor& logits, int64_t k)
      : TopKFamily("KSubset", logits, k, /*ordered=*/false) {}

  at::Tensor log_prob(const at::Tensor& value) const override;
  // The probability that each item is chosen.
  at::Tensor mean() const override { return per_element(inclusion()); }
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override { return over_batch(encode(all_choices())); }

 private:
  struct Tree;
  Tree tree() const;
  at::Tensor inclusion() const;
  at::Tensor encode(const at::Tensor& indices) const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
