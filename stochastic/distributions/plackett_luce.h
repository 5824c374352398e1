// The Plackett-Luce distribution over rankings.
#pragma once

#include "aleator/stochastic/distributions/internal/top_k.h"

namespace aleator {

// A ranking of `k` items, each drawn in turn by the softmax of the logits that are left. An event
// is a vector of `k` different int64 indices, in the order in which they were drawn. An item whose
// logit is -inf is never chosen. `enumerate_support` throws if the list would have more than `2^26`
// elements. The distribution has no `rsample`, `mean`, `variance`, `entropy`, `cdf` or `icdf`.
//
// torch has no such class. `logits()`, `k()` and `items()` return the two arguments and the number
// of items.
//
// Plackett, "The Analysis of Permutations", 1975.
//
// Example:
//
//   PlackettLuce ranking(at::randn({10}), 3);
//   at::Tensor best = ranking.sample();  // [3], the first choice first
class PlackettLuce : public internal::TopKFamily {
 public:
  // `logits` is the unnormalised log-weight of each item, along the last dimension. It must be
  // finite or -inf, with at least `k` finite ones in each row. `k` is the number of items to
  // choose, and must be from 1 to the number of items. Throws `c10::Error` if an argument is
  // invalid.
  PlackettLuce(const at::Tensor& logits, int64_t k)
      : TopKFamily({this, "PlackettLuce"}, logits, k, /*ordered=*/true) {}

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mode() const override;
  at::Tensor enumerate_support() const override { return over_batch(all_choices()); }

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
