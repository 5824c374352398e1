// The continuous Bernoulli distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// A distribution on [0, 1] whose density is proportional to `exp(logits * x)`. An event is one
// number in [0, 1], in the dtype of the parameters. The mode is NaN at a logit of 0. The
// distribution has no `enumerate_support`.
//
// At a probability of 0 or 1, or an infinite logit, it is a point mass whose log-probability is 0,
// where torch clamps the parameter.
//
// Loaiza-Ganem and Cunningham, "The Continuous Bernoulli", 2019.
class ContinuousBernoulli : public internal::Family {
 public:
  // `logits` is the slope of the log-density, and must not be NaN. Throws `c10::Error` if it is
  // invalid.
  static ContinuousBernoulli from_logits(const Parameter& logits) {
    return {logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the sigmoid of the logits, which is not the mean. It must be
  // in [0, 1].
  static ContinuousBernoulli from_probs(const Parameter& probs) {
    return {probs, ChanceForm::kProbs};
  }

  // The slope of the log-density.
  at::Tensor logits() const { return per_element(chance_.logit()); }
  // The sigmoid of the logits.
  at::Tensor probs() const { return per_element(chance_.p()); }
  // The parameter in the form that it was given in, for Aleator's own formulas.
  const BinaryProbability& chance() const { return chance_; }

  bool has_rsample() const override { return true; }
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;
  at::Tensor icdf(const at::Tensor& value) const override;

 private:
  ContinuousBernoulli(const Parameter& chance, ChanceForm form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  BinaryProbability chance_;
};

}  // namespace aleator
