#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// On [0, 1], with a density proportional to exp(logits * x). At an infinite logit it is a point
// mass, whose log-probability is 0.
//
// Loaiza-Ganem and Cunningham, "The Continuous Bernoulli", 2019.
class ContinuousBernoulli : public internal::Family {
 public:
  static ContinuousBernoulli from_logits(const Parameter& logits) {
    return {logits, internal::Given::kLogits};
  }
  static ContinuousBernoulli from_probs(const Parameter& probs) {
    return {probs, internal::Given::kProbs};
  }

  at::Tensor logits() const { return per_element(chance_.logit()); }
  at::Tensor probs() const { return per_element(chance_.p()); }
  // For formulas.
  const internal::BinaryProbability& chance() const { return chance_; }

  bool has_rsample() const override { return true; }
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  ContinuousBernoulli(const Parameter& chance, internal::Given form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  internal::BinaryProbability chance_;
};

}  // namespace aleator
