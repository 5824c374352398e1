#pragma once

#include "aleator/stochastic/distributions/one_hot_categorical.h"

namespace aleator {

// `rsample` gives a one-hot draw with the gradient of `probs`. That gradient is biased, so a graph
// never takes it for a pathwise one.
//
// Bengio, Léonard and Courville, "Estimating or Propagating Gradients Through Stochastic Neurons
// for Conditional Computation", 2013.
class OneHotCategoricalStraightThrough : public OneHotCategorical {
 public:
  static OneHotCategoricalStraightThrough from_logits(const at::Tensor& logits) {
    return {logits, internal::Given::kLogits};
  }
  static OneHotCategoricalStraightThrough from_probs(const at::Tensor& probs) {
    return {probs, internal::Given::kProbs};
  }

  bool has_rsample() const override { return true; }

 private:
  OneHotCategoricalStraightThrough(const at::Tensor& chances, internal::Given form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
