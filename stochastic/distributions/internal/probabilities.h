// A parameter that is given as probabilities or as logits. Probabilities of
// exactly 0 and 1, and infinite logits, mean what they say: nothing is clamped.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator::internal {

enum class Given : uint8_t { kProbs, kLogits };

// The chance of one event. Each form is as precise as the parameter allows, which `1 - p()` and
// `log(p())` are not.
class BinaryProbability {
 public:
  static Argument argument(const Parameter& value, Given given);

  BinaryProbability(at::Tensor value, Given given) : value_(std::move(value)), given_(given) {}

  bool is_logit() const { return given_ == Given::kLogits; }
  BinaryProbability widened() const;

  at::Tensor p() const;
  at::Tensor q() const;
  at::Tensor log_p() const;
  at::Tensor log_q() const;
  at::Tensor logit() const;

 private:
  at::Tensor value_;
  Given given_;
};

// The chances of several classes, along the last dimension, normalised.
class ClassProbabilities {
 public:
  static Argument argument(const at::Tensor& value, Given given);

  // `family` is for errors.
  ClassProbabilities(std::string_view family, const at::Tensor& value, Given given);

  bool is_logit() const { return given_ == Given::kLogits; }
  int64_t classes() const { return value_.size(-1); }
  const at::Tensor& normalised() const { return value_; }
  at::Tensor p() const;
  at::Tensor wide_p() const;
  at::Tensor log_p() const;
  // Of one draw of a class.
  at::Tensor entropy() const;

 private:
  at::Tensor value_;
  Given given_;
};

// How far from 1 rounding can take the sum of a point on the simplex; and the check of that sum.
double simplex_slack(const at::Tensor& value);
void validate_simplex(std::string_view family, const at::Tensor& value);

}  // namespace aleator::internal
