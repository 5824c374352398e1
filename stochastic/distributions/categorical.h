// The categorical distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// A choice of one class, given as its index. The classes lie along the last dimension of `probs` or
// `logits`, and the dimensions before it are the batch. An event is one int64 index. The
// distribution has no `rsample`, `mean`, `variance`, `cdf` or `icdf`.
//
// A class whose probability is 0, or whose logit is -inf, is never drawn. Its log-probability is
// -inf, where torch clamps a probability of 0. `mean` and `variance` throw, where torch's are NaN.
//
// Example:
//
//   auto choice = Categorical::from_logits(at::zeros({8, 3}));
//   at::Tensor index = choice.sample();            // [8], each 0, 1 or 2
//   at::Tensor log_prob = choice.log_prob(index);  // [8]
class Categorical : public internal::Family {
 public:
  // `logits` is the log-weight of each class, which need not be normalised. It must be finite or
  // -inf, with a finite one in each row. Throws `c10::Error` if it is invalid.
  static Categorical from_logits(const at::Tensor& logits) {
    return {"Categorical", logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the weight of each class, which need not be normalised. It
  // must be finite and not negative, with a positive one in each row.
  static Categorical from_probs(const at::Tensor& probs) {
    return {"Categorical", probs, ChanceForm::kProbs};
  }

  // The log-probability of each class, normalised.
  at::Tensor logits() const { return rounded(chances_.log_p()); }
  // The probability of each class, normalised.
  at::Tensor probs() const { return rounded(chances_.p()); }
  // The number of classes.
  int64_t classes() const { return chances_.classes(); }
  // The parameter in the form that it was given in, for Aleator's own formulas.
  const ClassProbabilities& chances() const { return chances_; }

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }
  const ClassProbabilities* class_table() const override { return &chances_; }
  Neighbours neighbours(const at::Tensor& drawn, Flatten flatten) const override;
  bool has_neighbours() const override { return true; }
  Kernel kernel() const override { return is_subclass() ? Kernel::kNone : Kernel::kClasses; }

 private:
  friend class OneHotCategorical;

  Categorical(const char* name, const at::Tensor& chances, ChanceForm form);
  at::Tensor pick(const at::Tensor& table, const at::Tensor& value) const;
  at::Tensor inverse_cdf(const at::Tensor& shares) const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  ClassProbabilities chances_;
};

}  // namespace aleator
