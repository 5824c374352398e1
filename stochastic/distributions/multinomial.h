#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// How often each class comes up in `total_count` trials, in the dtype of its parameter.
class Multinomial : public internal::Family {
 public:
  static Multinomial from_logits(int64_t total_count, const at::Tensor& logits) {
    return {total_count, logits, internal::Given::kLogits};
  }
  static Multinomial from_probs(int64_t total_count, const at::Tensor& probs) {
    return {total_count, probs, internal::Given::kProbs};
  }

  int64_t total_count() const { return total_count_; }
  // Both normalised.
  at::Tensor logits() const { return per_element(chances_.log_p()); }
  at::Tensor probs() const { return per_element(chances_.p()); }
  // For formulas.
  const internal::ClassProbabilities& chances() const { return chances_; }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor entropy() const override;

 private:
  Multinomial(int64_t total_count, const at::Tensor& chances, internal::Given form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  internal::ClassProbabilities chances_;
  int64_t total_count_;
};

}  // namespace aleator
