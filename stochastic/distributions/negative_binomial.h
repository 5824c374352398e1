// The negative binomial distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The number of successes before `total_count` failures. An event is one whole number from 0
// upwards, in the dtype of the parameters. A probability of 0 is exact, where torch clamps it. The
// distribution has no `rsample`, `entropy`, `cdf`, `icdf` or `enumerate_support`.
class NegativeBinomial : public internal::Family {
 public:
  // `total_count` is the number of failures, and must be finite and not negative. It need not be
  // whole, and may be an integer tensor. `logits` is the log-odds of success, and must not be NaN
  // or inf. Throws `c10::Error` if a parameter is invalid, or if their shapes do not broadcast.
  static NegativeBinomial from_logits(const Parameter& total_count, const Parameter& logits) {
    return {total_count, logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the probability of success, and must be in [0, 1).
  static NegativeBinomial from_probs(const Parameter& total_count, const Parameter& probs) {
    return {total_count, probs, ChanceForm::kProbs};
  }

  // The number of failures.
  at::Tensor total_count() const { return shown(1); }
  // The log-odds of success.
  at::Tensor logits() const { return per_element(chance_.logit()); }
  // The probability of success.
  at::Tensor probs() const { return per_element(chance_.p()); }
  // The parameter in the form that it was given in, for Aleator's own formulas.
  const BinaryProbability& chance() const { return chance_; }

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  bool is_count() const override { return true; }

 private:
  NegativeBinomial(const Parameter& total_count, const Parameter& chance, ChanceForm form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  BinaryProbability chance_;
};

}  // namespace aleator
