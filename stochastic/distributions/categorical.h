#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// Draws an int64 index into the last dimension of its parameter, which need not be normalised. A
// class with probability 0, or logit -inf, is never drawn.
class Categorical : public internal::Family {
 public:
  static Categorical from_logits(const at::Tensor& logits) {
    return {"Categorical", logits, internal::Given::kLogits};
  }
  static Categorical from_probs(const at::Tensor& probs) {
    return {"Categorical", probs, internal::Given::kProbs};
  }

  // Both normalised.
  at::Tensor logits() const { return rounded(chances_.log_p()); }
  at::Tensor probs() const { return rounded(chances_.p()); }
  int64_t classes() const { return chances_.classes(); }
  // For formulas.
  const internal::ClassProbabilities& chances() const { return chances_; }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }

 private:
  friend class OneHotCategorical;

  Categorical(const char* name, const at::Tensor& chances, internal::Given form);
  at::Tensor pick(const at::Tensor& table, const at::Tensor& value) const;
  at::Tensor inverse_cdf(const at::Tensor& shares) const;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

  internal::ClassProbabilities chances_;
};

}  // namespace aleator
