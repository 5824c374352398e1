#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// Draws 0 or 1, in the dtype of its parameter. Its mode is 0 at a tie.
class Bernoulli : public internal::Family {
 public:
  static Bernoulli from_logits(const Parameter& logits) {
    return {logits, internal::Given::kLogits};
  }
  static Bernoulli from_probs(const Parameter& probs) { return {probs, internal::Given::kProbs}; }

  at::Tensor logits() const { return per_element(chance_.logit()); }
  at::Tensor probs() const { return per_element(chance_.p()); }
  // For formulas.
  const internal::BinaryProbability& chance() const { return chance_; }

  at::Tensor log_prob(const at::Tensor& value) const override;
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }

 private:
  Bernoulli(const Parameter& chance, internal::Given form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
  // From logits, for values that are known to be 0 or 1.
  at::Tensor log_prob_of_bits(const at::Tensor& ones) const;

  internal::BinaryProbability chance_;
};

}  // namespace aleator
