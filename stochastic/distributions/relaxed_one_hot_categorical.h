#pragma once

#include "aleator/stochastic/distributions/internal/probabilities.h"

namespace aleator {

// softmax((logits + Gumbel noise) / temperature). A class with probability 0 is exactly 0 in every
// draw, and the density is that over the other classes.
//
// Maddison, Mnih and Teh, "The Concrete Distribution", 2017. Jang, Gu and Poole, "Categorical
// Reparameterization with Gumbel-Softmax", 2017.
class RelaxedOneHotCategorical final : public internal::LatentFamily {
 public:
  static RelaxedOneHotCategorical from_logits(const Parameter& temperature,
                                              const at::Tensor& logits) {
    return {temperature, logits, internal::Given::kLogits};
  }
  static RelaxedOneHotCategorical from_probs(const Parameter& temperature,
                                             const at::Tensor& probs) {
    return {temperature, probs, internal::Given::kProbs};
  }

  at::Tensor temperature() const { return shown(1).unsqueeze(-1); }
  // Both normalised.
  at::Tensor logits() const { return per_element(chances_.log_p()); }
  at::Tensor probs() const { return per_element(chances_.p()); }
  // For formulas.
  const internal::ClassProbabilities& chances() const { return chances_; }

  at::Tensor log_prob(const at::Tensor& value) const override;

 private:
  RelaxedOneHotCategorical(const Parameter& temperature, const at::Tensor& chances,
                           internal::Given form);
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;

  internal::ClassProbabilities chances_;
};

}  // namespace aleator
