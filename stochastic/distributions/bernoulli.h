// The Bernoulli distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// A coin that gives 1 with the probability `probs`, and otherwise 0. An event is one number, 0 or
// 1, in the dtype of the parameters. The distribution has no `rsample`, `cdf` or `icdf`.
//
// Probabilities of 0 and 1, and infinite logits, are exact, where torch clamps them. The mode at a
// tie is 0, where torch's is NaN.
//
// Example:
//
//   auto coins = Bernoulli::from_logits(at::zeros({3}));
//   at::Tensor z = coins.sample({5});         // [5, 3]
//   at::Tensor log_prob = coins.log_prob(z);  // [5, 3]
class Bernoulli : public internal::Family {
 public:
  // `logits` is the log-odds of a 1, and must not be NaN. Throws `c10::Error` if it is invalid.
  static Bernoulli from_logits(const Parameter& logits) { return {logits, ChanceForm::kLogits}; }
  // As `from_logits`, but `probs` is the probability of a 1, and must be in [0, 1].
  static Bernoulli from_probs(const Parameter& probs) { return {probs, ChanceForm::kProbs}; }

  // The log-odds of a 1.
  at::Tensor logits() const { return per_element(chance_.logit()); }
  // The probability of a 1.
  at::Tensor probs() const { return per_element(chance_.p()); }
  // The parameter in the form that it was given in, for Aleator's own formulas.
  const BinaryProbability& chance() const { return chance_; }

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return probs(); }
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }
  const BinaryProbability* coin() const override { return &chance_; }
  Neighbours neighbours(const at::Tensor& drawn, Flatten flatten) const override;
  bool has_neighbours() const override { return true; }
  Kernel kernel() const override { return is_subclass() ? Kernel::kNone : Kernel::kCoin; }

 private:
  Bernoulli(const Parameter& chance, ChanceForm form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
  // From logits, for values that are known to be 0 or 1.
  at::Tensor log_prob_of_bits(const at::Tensor& ones) const;

  BinaryProbability chance_;
};

}  // namespace aleator
