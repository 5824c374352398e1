#include "aleator/stochastic/distributions/probabilities.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

BinaryProbability BinaryProbability::widened() const { return {wide(value_), form_}; }

at::Tensor BinaryProbability::p() const { return is_logit() ? value_.sigmoid() : value_; }

at::Tensor BinaryProbability::q() const {
  return is_logit() ? value_.neg().sigmoid() : at::rsub(value_, 1);
}

at::Tensor BinaryProbability::log_p() const {
  return is_logit() ? at::log_sigmoid(value_) : log_of(value_);
}

at::Tensor BinaryProbability::log_q() const {
  return is_logit() ? at::log_sigmoid(value_.neg()) : log_of_complement(value_);
}

at::Tensor BinaryProbability::logit() const { return is_logit() ? value_ : log_p() - log_q(); }

ClassProbabilities::ClassProbabilities(std::string_view family, const at::Tensor& value,
                                       ChanceForm form)
    : form_(form) {
  const bool logits = is_logit();
  TORCH_CHECK(value.size(-1) > 0, family, ": ", logits ? "logits" : "probs",
              " must have at least one class, but has the shape ", value.sizes());
  value_ = logits ? value.log_softmax(-1) : value / value.sum(-1, /*keepdim=*/true);
  // Normalising turns every other fault into NaN.
  Range range = logits ? kAnyNumber : kNotNegative;
  range.constraint = logits ? "be finite or -inf, with a finite one in each row"
                            : "be finite and not negative, with a positive one in each row";
  if (!logits) validate(family, "probs", value, range);
  validate(family, logits ? "logits" : "probs", value_, range);
}

at::Tensor ClassProbabilities::wide_p() const {
  return is_logit() ? wide(value_).exp() : wide(value_);
}

at::Tensor ClassProbabilities::log_p() const { return is_logit() ? value_ : log_of(value_); }

at::Tensor ClassProbabilities::entropy() const { return weigh(p(), log_p()).sum(-1).neg(); }

}  // namespace aleator
