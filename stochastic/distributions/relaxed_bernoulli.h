#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// sigmoid((logits + logistic noise) / temperature), on (0, 1). At an infinite logit it is a point
// mass at that end, whose log-probability is 0.
//
// Maddison, Mnih and Teh, "The Concrete Distribution", 2017.
class RelaxedBernoulli final : public internal::LatentFamily {
 public:
  static RelaxedBernoulli from_logits(const Parameter& temperature, const Parameter& logits) {
    return {temperature, logits, internal::Given::kLogits};
  }
  static RelaxedBernoulli from_probs(const Parameter& temperature, const Parameter& probs) {
    return {temperature, probs, internal::Given::kProbs};
  }

  at::Tensor temperature() const { return shown(1); }
  at::Tensor logits() const { return per_element(chance_.logit()); }
  at::Tensor probs() const { return per_element(chance_.p()); }
  // For formulas.
  const internal::BinaryProbability& chance() const { return chance_; }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  RelaxedBernoulli(const Parameter& temperature, const Parameter& chance, internal::Given form);
  at::Tensor tempered(const at::Tensor& noise) const;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;

  internal::BinaryProbability chance_;
};

}  // namespace aleator
