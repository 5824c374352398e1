#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// The number of successes before `total_count` failures, which need not be whole. The probability
// of success must not be 1.
class NegativeBinomial : public internal::Family {
 public:
  static NegativeBinomial from_logits(const Parameter& total_count, const Parameter& logits) {
    return {total_count, logits, internal::Given::kLogits};
  }
  static NegativeBinomial from_probs(const Parameter& total_count, const Parameter& probs) {
    return {total_count, probs, internal::Given::kProbs};
  }

  at::Tensor total_count() const { return shown(1); }
  at::Tensor logits() const { return per_element(chance_.logit()); }
  at::Tensor probs() const { return per_element(chance_.p()); }
  // For formulas.
  const internal::BinaryProbability& chance() const { return chance_; }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;

 private:
  NegativeBinomial(const Parameter& total_count, const Parameter& chance, internal::Given form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  internal::BinaryProbability chance_;
};

}  // namespace aleator
