// The Concrete, or Gumbel-softmax, distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// A relaxed one-hot vector, drawn as `softmax((logits + Gumbel noise) / temperature)`. The classes
// lie along the last dimension of `probs` or `logits`, and the dimensions before it are the batch.
// An event is a vector on the simplex, in the dtype of the parameters. The distribution has no
// `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf` or `enumerate_support`.
//
// A class whose probability is 0 is exactly 0 in every draw, and the density is that over the other
// classes, where torch gives NaN. `log_prob` refuses a value that is 0 in any other class. Unlike
// torch's, this class is not a `TransformedDistribution`, and has no `base_dist`.
//
// Maddison, Mnih and Teh, "The Concrete Distribution", 2017. Jang, Gu and Poole, "Categorical
// Reparameterization with Gumbel-Softmax", 2017.
class RelaxedOneHotCategorical final : public internal::LatentFamily {
 public:
  // A lower `temperature` gives more nearly discrete draws. It must be positive and finite. A
  // tensor with dimensions must end in one of size 1. `logits` is the log-weight of each class,
  // which need not be normalised. It must be finite or -inf, with a finite one in each row. Throws
  // `c10::Error` if a parameter is invalid, or if their shapes do not fit together.
  static RelaxedOneHotCategorical from_logits(const Parameter& temperature,
                                              const at::Tensor& logits) {
    return {temperature, logits, ChanceForm::kLogits};
  }
  // As `from_logits`, but `probs` is the weight of each class, which need not be normalised. It
  // must be finite and not negative, with a positive one in each row.
  static RelaxedOneHotCategorical from_probs(const Parameter& temperature,
                                             const at::Tensor& probs) {
    return {temperature, probs, ChanceForm::kProbs};
  }

  // The temperature, with the batch shape and a last dimension of size 1.
  at::Tensor temperature() const { return shown(1).unsqueeze(-1); }
  // The log-probability of each class, normalised.
  at::Tensor logits() const { return per_element(chances_.log_p()); }
  // The probability of each class, normalised.
  at::Tensor probs() const { return per_element(chances_.p()); }
  // The parameter in the form that it was given in, for Aleator's own formulas.
  const ClassProbabilities& chances() const { return chances_; }

  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;

 private:
  RelaxedOneHotCategorical(const Parameter& temperature, const at::Tensor& chances,
                           ChanceForm form);
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  Encoding encoding() const override { return Encoding::kLog; }
  at::Tensor log_prob_at(const at::Tensor& latent) const override;

  ClassProbabilities chances_;
};

}  // namespace aleator
