// The binomial distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The number of successes in `total_count` independent trials. An event is one whole number from 0
// to `total_count`, in the dtype of the parameters. `enumerate_support` needs the same
// `total_count` for the whole batch. The distribution has no `rsample`, `cdf` or `icdf`.
//
// Probabilities of 0 and 1, and infinite logits, are exact, where torch clamps them. Drawing throws
// if the dtype cannot hold every count, where torch rounds: in float32, `total_count` must be below
// `2^24`.
//
// Example:
//
//   auto heads = Binomial::from_probs(4, 0.5);
//   at::Tensor counts = heads.enumerate_support();  // 0, 1, 2, 3, 4
//   at::Tensor probs = heads.prob(counts);
class Binomial : public internal::Family {
 public:
  // `total_count` is the number of trials, and must be a whole number and not negative. It may be
  // an integer tensor. `logits` is the log-odds of success, and must not be NaN. Throws
  // `c10::Error` if a parameter is invalid, or if their shapes do not broadcast.
  static Binomial from_logits(const Parameter& total_count, const Parameter& logits) {
    return {total_count, logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the probability of success, and must be in [0, 1].
  static Binomial from_probs(const Parameter& total_count, const Parameter& probs) {
    return {total_count, probs, ChanceForm::kProbs};
  }

  // The number of trials.
  at::Tensor total_count() const { return shown(1); }
  // The log-odds of success.
  at::Tensor logits() const { return per_element(chance_.logit()); }
  // The probability of success.
  at::Tensor probs() const { return per_element(chance_.p()); }
  // The parameter in the form that it was given in, for Aleator's own formulas.
  const BinaryProbability& chance() const { return chance_; }

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }
  at::Tensor enumerate_union() const override;
  std::optional<Trials> trials() const override { return Trials{chance_, given(1)}; }
  bool is_count() const override { return true; }
  Neighbours neighbours(const at::Tensor& drawn, Flatten flatten) const override;
  bool has_neighbours() const override { return true; }
  Kernel kernel() const override { return is_subclass() ? Kernel::kNone : Kernel::kTrials; }

 private:
  Binomial(const Parameter& total_count, const Parameter& chance, ChanceForm form);
  at::Tensor counts() const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  BinaryProbability chance_;
};

}  // namespace aleator
