// The binary Concrete distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// A relaxed coin, drawn as `sigmoid((logits + logistic noise) / temperature)`. An event is one
// number in (0, 1), in the dtype of the parameters. The distribution has no `mean`, `variance`,
// `mode`, `entropy` or `enumerate_support`.
//
// At a probability of 0 or 1, or an infinite logit, it is a point mass at that end, whose
// log-probability is 0. Otherwise `log_prob` refuses a value of exactly 0 or 1. torch clamps in
// both cases. Unlike torch's, this class is not a `TransformedDistribution`, and has no
// `base_dist`.
//
// Maddison, Mnih and Teh, "The Concrete Distribution", 2017.
class RelaxedBernoulli final : public internal::LatentFamily {
 public:
  // A lower `temperature` gives more nearly discrete draws. It must be positive and finite.
  // `logits` is the log-odds of a draw above one half, and must not be NaN. Throws `c10::Error` if
  // a parameter is invalid, or if their shapes do not broadcast.
  static RelaxedBernoulli from_logits(const Parameter& temperature, const Parameter& logits) {
    return {temperature, logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the probability of a draw above one half, and must be in
  // [0, 1].
  static RelaxedBernoulli from_probs(const Parameter& temperature, const Parameter& probs) {
    return {temperature, probs, ChanceForm::kProbs};
  }

  // The temperature.
  at::Tensor temperature() const { return shown(1); }
  // The log-odds of a draw above one half.
  at::Tensor logits() const { return per_element(chance_.logit()); }
  // The probability of a draw above one half.
  at::Tensor probs() const { return per_element(chance_.p()); }
  // The parameter in the form that it was given in, for Aleator's own formulas.
  const BinaryProbability& chance() const { return chance_; }

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  RelaxedBernoulli(const Parameter& temperature, const Parameter& chance, ChanceForm form);
  at::Tensor tempered(const at::Tensor& noise) const;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  Encoding encoding() const override { return Encoding::kLogit; }
  at::Tensor log_prob_at(const at::Tensor& latent) const override;

  BinaryProbability chance_;
};

}  // namespace aleator
