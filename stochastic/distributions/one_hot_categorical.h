#pragma once

#include "aleator/stochastic/distributions/categorical.h"

namespace aleator {

// A Categorical whose draws are one-hot vectors, in the dtype of its parameter.
class OneHotCategorical : public Distribution {
 public:
  static OneHotCategorical from_logits(const at::Tensor& logits) {
    return {"OneHotCategorical", logits, internal::Given::kLogits};
  }
  static OneHotCategorical from_probs(const at::Tensor& probs) {
    return {"OneHotCategorical", probs, internal::Given::kProbs};
  }

  // The distribution of the index.
  const Categorical& categorical() const { return categorical_; }
  at::Tensor logits() const { return categorical_.logits(); }
  at::Tensor probs() const { return categorical_.probs(); }

  std::string name() const override { return categorical_.name(); }
  std::vector<at::Tensor> parameters() const override { return categorical_.parameters(); }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }

 protected:
  OneHotCategorical(const char* name, const at::Tensor& chances, internal::Given form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;

 private:
  at::Tensor encode(const at::Tensor& index) const;
  at::Tensor decode(const at::Tensor& value) const;

  Categorical categorical_;
};

}  // namespace aleator
