#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator {

// Draws 0 or 1, in the dtype of its parameter. Probabilities of exactly 0 and 1, and infinite
// logits, mean what they say: nothing is clamped.
class Bernoulli : public Distribution {
 public:
  static Bernoulli from_logits(const at::Tensor& logits);
  static Bernoulli from_probs(const at::Tensor& probs);

  at::Tensor logits() const;
  at::Tensor probs() const;

  std::string name() const override { return "Bernoulli"; }
  std::vector<at::Tensor> parameters() const override { return {parameter_}; }
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return probs(); }
  at::Tensor variance() const override { return probs().mul(prob_of_zero()); }
  // 0 at a tie.
  at::Tensor mode() const override;
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }

  // Each as precise as the parameter allows, which `1 - probs()` and `log(probs())` are not.
  at::Tensor prob_of_zero() const;
  at::Tensor log_prob_of_zero() const;
  at::Tensor log_prob_of_one() const;

 private:
  enum class Kind : uint8_t { kProbs, kLogits, kFiniteLogits };

  Bernoulli(const at::Tensor& parameter, Kind kind)
      : Distribution(parameter.sizes()), parameter_(parameter), kind_(kind) {}
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
  at::Tensor checked(const at::Tensor& value) const;

  at::Tensor parameter_;
  Kind kind_;
};

}  // namespace aleator
