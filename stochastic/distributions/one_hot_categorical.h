// The categorical distribution, with one-hot draws.
#pragma once

#include "aleator/stochastic/distributions/categorical.h"

namespace aleator {

// A choice of one class, given as a one-hot vector. The classes lie along the last dimension of
// `probs` or `logits`, and the dimensions before it are the batch. An event has one element for
// each class, in the dtype of the parameter. The distribution has no `rsample`, `cdf` or `icdf`.
//
// A class whose probability is 0, or whose logit is -inf, is never drawn. Its log-probability is
// -inf, where torch clamps a probability of 0.
class OneHotCategorical : public Distribution {
 public:
  // `logits` is the log-weight of each class, which need not be normalised. It must be finite or
  // -inf, with a finite one in each row. Throws `c10::Error` if it is invalid.
  static OneHotCategorical from_logits(const at::Tensor& logits) {
    return {"OneHotCategorical", logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the weight of each class, which need not be normalised. It
  // must be finite and not negative, with a positive one in each row.
  static OneHotCategorical from_probs(const at::Tensor& probs) {
    return {"OneHotCategorical", probs, ChanceForm::kProbs};
  }

  // The distribution of the index of the 1.
  const Categorical& categorical() const { return categorical_; }
  // The log-probability of each class, normalised.
  at::Tensor logits() const { return categorical_.logits(); }
  // The probability of each class, normalised.
  at::Tensor probs() const { return categorical_.probs(); }

  std::string name() const override { return categorical_.name(); }
  std::vector<at::Tensor> parameters() const override { return categorical_.parameters(); }
  std::shared_ptr<Distribution> shared_copy() const override {
    return internal::copy_unless_subclass(*this);
  }

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return probs(); }
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override { return categorical_.entropy(); }
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }
  const Distribution* hot_index() const override { return &categorical_; }
  Kernel kernel() const override {
    return typeid(*this) == typeid(OneHotCategorical) ? Kernel::kClasses : Kernel::kNone;
  }

 protected:
  // For a subclass, whose errors give `name`. The string must outlive the distribution.
  OneHotCategorical(const char* name, const at::Tensor& chances, ChanceForm form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

 private:
  at::Tensor encode(const at::Tensor& index) const;
  at::Tensor decode(const at::Tensor& value) const;

  Categorical categorical_;
};

}  // namespace aleator
