// A distribution over the subsets of k items.
#pragma once

#include "aleator/stochastic/distributions/internal/top_k.h"

namespace aleator {

// A subset of exactly `k` items, given as a vector of zeros and ones. A subset's probability is
// proportional to the exponential of the sum of its items' logits. This is the distribution of
// independent Bernoulli draws, given that `k` of them are 1. An event has one element for each
// item, in the dtype of `logits`. `mean` is the probability that each item is chosen. An item whose
// logit is -inf is never chosen. `enumerate_support` throws if the list would have more than `2^26`
// elements. The distribution has no `rsample`, `cdf` or `icdf`.
//
// torch has no such class. `logits()`, `k()` and `items()` return the two arguments and the number
// of items.
//
// Ahmed et al., "SIMPLE: A Gradient Estimator for k-Subset Sampling", 2023.
//
// Example:
//
//   KSubset pair(at::zeros({4}), 2);
//   at::Tensor chosen = pair.sample();  // [4], with two ones
class KSubset : public internal::TopKFamily {
 public:
  // `logits` is the unnormalised log-weight of each item, along the last dimension. It must be
  // finite or -inf, with at least `k` finite ones in each row. `k` is the number of items to
  // choose, and must be from 1 to the number of items. Throws `c10::Error` if an argument is
  // invalid.
  KSubset(const at::Tensor& logits, int64_t k)
      : TopKFamily({this, "KSubset"}, logits, k, /*ordered=*/false) {}

  using Distribution::log_prob;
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
