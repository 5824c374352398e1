#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// The number of failures before the first success, whose probability must not be 0.
class Geometric : public internal::Family {
 public:
  static Geometric from_logits(const Parameter& logits) {
    return {logits, internal::Given::kLogits};
  }
  static Geometric from_probs(const Parameter& probs) { return {probs, internal::Given::kProbs}; }

  at::Tensor logits() const { return per_element(chance_.logit()); }
  at::Tensor probs() const { return per_element(chance_.p()); }
  // For formulas.
  const internal::BinaryProbability& chance() const { return chance_; }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;

 private:
  Geometric(const Parameter& chance, internal::Given form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  internal::BinaryProbability chance_;
};

}  // namespace aleator
