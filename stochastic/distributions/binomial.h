#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// The number of successes in `total_count` trials, in the dtype of its parameter.
class Binomial : public internal::Family {
 public:
  static Binomial from_logits(const Parameter& total_count, const Parameter& logits) {
    return {total_count, logits, internal::Given::kLogits};
  }
  static Binomial from_probs(const Parameter& total_count, const Parameter& probs) {
    return {total_count, probs, internal::Given::kProbs};
  }

  at::Tensor total_count() const { return shown(1); }
  at::Tensor logits() const { return per_element(chance_.logit()); }
  at::Tensor probs() const { return per_element(chance_.p()); }
  // For formulas.
  const internal::BinaryProbability& chance() const { return chance_; }
  // As `enumerate_support`, up to the largest total_count.
  at::Tensor all_counts() const;

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }

 private:
  Binomial(const Parameter& total_count, const Parameter& chance, internal::Given form);
  at::Tensor counts() const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  internal::BinaryProbability chance_;
};

}  // namespace aleator
