// The multinomial distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// How often each class comes up in `total_count` independent trials. The classes lie along the last
// dimension of `probs` or `logits`, and the dimensions before it are the batch. An event is a
// vector of counts, one for each class, in the dtype of the parameter. A class whose probability is
// 0, or whose logit is -inf, is never drawn. The distribution has no `rsample`, `mode`, `cdf`,
// `icdf` or `enumerate_support`.
//
// `log_prob` needs counts that sum to `total_count`, where torch lets them sum to less. Drawing
// throws if the dtype cannot hold every count, where torch rounds.
class Multinomial : public internal::Family {
 public:
  // `total_count` is the number of trials, a whole number or a tensor of them that is not negative.
  // `logits` is the log-weight of each class, which need not be normalised. It must be finite or
  // -inf, with a finite one in each row. Throws `c10::Error` if an argument is invalid.
  static Multinomial from_logits(const Parameter& total_count, const at::Tensor& logits) {
    return {total_count, logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the weight of each class, which need not be normalised. It
  // must be finite and not negative, with a positive one in each row.
  static Multinomial from_probs(const Parameter& total_count, const at::Tensor& probs) {
    return {total_count, probs, ChanceForm::kProbs};
  }

  // The number of trials. Throws if it was given as a tensor.
  int64_t total_count() const;
  // The number of trials of each member of the batch.
  at::Tensor total_counts() const { return per_batch(given(1)); }
  // Whether the number of trials was given as a number.
  bool has_one_count() const { return one_count_.has_value(); }
  // The log-probability of each class, normalised.
  at::Tensor logits() const { return per_element(chances_.log_p()); }
  // The probability of each class, normalised.
  at::Tensor probs() const { return per_element(chances_.p()); }
  // The parameter in the form that it was given in, for Aleator's own formulas.
  const ClassProbabilities& chances() const { return chances_; }

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor entropy() const override;
  bool is_count() const override { return true; }

 private:
  Multinomial(const Parameter& total_count, const at::Tensor& chances, ChanceForm form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  // In float64, with a last dimension of size 1.
  at::Tensor trials_of_row() const;

  ClassProbabilities chances_;
  std::optional<int64_t> one_count_;
};

}  // namespace aleator
