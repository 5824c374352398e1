// The geometric distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The number of failures before the first success. An event is one whole number from 0 upwards, in
// the dtype of the parameters. The distribution has no `rsample`, `icdf` or `enumerate_support`.
class Geometric : public internal::Family {
 public:
  // `logits` is the log-odds of success, and must not be NaN or -inf. Throws `c10::Error` if it is
  // invalid.
  static Geometric from_logits(const Parameter& logits) { return {logits, ChanceForm::kLogits}; }
  // As `from_logits`, but `probs` is the probability of success, and must be in (0, 1].
  static Geometric from_probs(const Parameter& probs) { return {probs, ChanceForm::kProbs}; }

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
  at::Tensor mode() const override { return per_element(0); }
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& point) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  bool is_count() const override { return true; }
  Neighbours neighbours(const at::Tensor& drawn, Flatten flatten) const override;
  bool has_neighbours() const override { return true; }

 private:
  Geometric(const Parameter& chance, ChanceForm form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  BinaryProbability chance_;
};

}  // namespace aleator
