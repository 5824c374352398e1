// Parameters that are given as probabilities or as logits. Probabilities of exactly 0 and 1, and
// infinite logits, mean what they say: nothing is clamped.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "aleator/stochastic/distributions/internal/derived.h"

namespace aleator {

// How a chance is given.
enum class ChanceForm : uint8_t {
  // As a probability, or as the weights of classes.
  kProbs,
  // As log-odds, or as the log-weights of classes.
  kLogits
};

// The chance of one event. Each form is as precise as the parameter allows, which `1 - p()` and
// `log(p())` are not.
class BinaryProbability {
 public:
  // Holds `value`, and does not check it.
  BinaryProbability(at::Tensor value, ChanceForm form) : value_(std::move(value)), form_(form) {}
  BinaryProbability(internal::Derived value, ChanceForm form)
      : value_(std::move(value)), form_(form) {}

  // The tensor that it was made from.
  at::Tensor given() const { return value_.get(); }
  // Whether `given` holds log-odds.
  bool is_logit() const { return form_ == ChanceForm::kLogits; }
  // A chance in the same form, with another tensor as `given`.
  BinaryProbability with(at::Tensor value) const { return {std::move(value), form_}; }
  // The same chance in float64, on a device that has it.
  BinaryProbability widened() const;

  // The probability of the event.
  at::Tensor p() const;
  // The probability that the event fails.
  at::Tensor q() const;
  // The logarithm of `p`.
  at::Tensor log_p() const;
  // The logarithm of `q`.
  at::Tensor log_q() const;
  // The log-odds of the event.
  at::Tensor logit() const;

 private:
  internal::Derived value_;
  ChanceForm form_;
};

// The chances of several classes, which lie along the last dimension.
class ClassProbabilities {
 public:
  // Normalises `value`. Throws `c10::Error`, naming `family`, if a row is no distribution.
  ClassProbabilities(std::string_view family, const at::Tensor& value, ChanceForm form)
      : ClassProbabilities(family, internal::Derived(value), form) {}
  ClassProbabilities(std::string_view family, const internal::Derived& value, ChanceForm form);

  // The tensor that it was made from, normalised.
  at::Tensor normalised() const { return value_.get(); }
  // Whether `normalised` holds log-probabilities.
  bool is_logit() const { return form_ == ChanceForm::kLogits; }
  // The number of classes.
  int64_t classes() const { return value_.first().size(-1); }

  // The probability of each class.
  at::Tensor p() const { return is_logit() ? normalised().exp() : normalised(); }
  // As `p`, in float64 on a device that has it.
  at::Tensor wide_p() const;
  // The logarithm of `p`.
  at::Tensor log_p() const;
  // The entropy of one draw of a class.
  at::Tensor entropy() const;

 private:
  internal::Derived value_;
  ChanceForm form_;
};

}  // namespace aleator
