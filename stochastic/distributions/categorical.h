#pragma once

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator {

// Draws an int64 index into the last dimension of its parameter, which need not be normalised. A
// class with probability 0, or logit -inf, is never drawn.
class Categorical : public Distribution {
 public:
  static Categorical from_logits(const at::Tensor& logits);
  static Categorical from_probs(const at::Tensor& probs);

  // Both normalised.
  at::Tensor logits() const;
  at::Tensor probs() const;
  int64_t classes() const { return parameter_.size(-1); }

  std::string name() const override { return family_; }
  std::vector<at::Tensor> parameters() const override { return {parameter_}; }
  at::Tensor log_prob(const at::Tensor& value) const override { return pick(logits(), value); }
  at::Tensor prob(const at::Tensor& value) const override { return pick(probs(), value); }
  at::Tensor mode() const override { return parameter_.argmax(-1); }
  at::Tensor entropy() const override;
  at::Tensor enumerate_support() const override;
  bool has_enumerate_support() const override { return true; }

 private:
  friend class OneHotCategorical;
  enum class Kind : uint8_t { kProbs, kLogits };

  // `family` is the name that errors give.
  Categorical(const char* family, const at::Tensor& parameter, Kind kind);
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
  at::Tensor pick(const at::Tensor& table, const at::Tensor& value) const;

  const char* family_;
  at::Tensor parameter_;
  Kind kind_;
};

}  // namespace aleator
