// The one-hot categorical distribution, with a straight-through gradient.
#pragma once

#include "aleator/stochastic/distributions/one_hot_categorical.h"

namespace aleator {

// A `OneHotCategorical` whose `rsample` gives a one-hot draw with the gradient of `probs`. That
// gradient is biased, so a graph never takes it for a pathwise one. Shapes and dtypes are those of
// `OneHotCategorical`. The distribution has no `cdf` or `icdf`.
//
// Bengio, Léonard and Courville, "Estimating or Propagating Gradients Through Stochastic Neurons
// for Conditional Computation", 2013.
class OneHotCategoricalStraightThrough : public OneHotCategorical {
 public:
  // `logits` is the log-weight of each class, which need not be normalised. It must be finite or
  // -inf, with a finite one in each row. Throws `c10::Error` if it is invalid.
  static OneHotCategoricalStraightThrough from_logits(const at::Tensor& logits) {
    return {logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the weight of each class, which need not be normalised. It
  // must be finite and not negative, with a positive one in each row.
  static OneHotCategoricalStraightThrough from_probs(const at::Tensor& probs) {
    return {probs, ChanceForm::kProbs};
  }

  bool has_rsample() const override { return true; }
  std::shared_ptr<Distribution> shared_copy() const override {
    return internal::copy_unless_subclass(*this);
  }
  const std::type_info& density_type() const override {
    return typeid(*this) == typeid(OneHotCategoricalStraightThrough) ? typeid(OneHotCategorical)
                                                                     : typeid(*this);
  }

 private:
  OneHotCategoricalStraightThrough(const at::Tensor& chances, ChanceForm form);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

}  // namespace aleator
