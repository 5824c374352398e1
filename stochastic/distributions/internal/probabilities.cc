#include "aleator/stochastic/distributions/internal/probabilities.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {

Argument BinaryProbability::argument(const Parameter& value, Given given) {
  return given == Given::kLogits ? Argument{"logits", value, kAnyNumber}
                                 : Argument{"probs", value, kUnit};
}

BinaryProbability BinaryProbability::widened() const { return {wide(value_), given_}; }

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

// With no range, because the constructor checks whole rows.
Argument ClassProbabilities::argument(const at::Tensor& value, Given given) {
  return {given == Given::kLogits ? "logits" : "probs", value, {}, 1};
}

ClassProbabilities::ClassProbabilities(std::string_view family, const at::Tensor& value,
                                       Given given)
    : given_(given) {
  const bool logits = given == Given::kLogits;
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

at::Tensor ClassProbabilities::p() const {
  return given_ == Given::kLogits ? value_.exp() : value_;
}

at::Tensor ClassProbabilities::wide_p() const {
  return given_ == Given::kLogits ? wide(value_).exp() : wide(value_);
}

at::Tensor ClassProbabilities::log_p() const {
  return given_ == Given::kLogits ? value_ : log_of(value_);
}

at::Tensor ClassProbabilities::entropy() const { return weigh(p(), log_p()).sum(-1).neg(); }

double simplex_slack(const at::Tensor& value) {
  // At least a float's, since doubles are often made from floats.
  const double epsilon = std::max(epsilon_of(at::kFloat),
                                  value.is_floating_point() ? epsilon_of(value.scalar_type()) : 0);
  return 2 * epsilon + 8 * epsilon_of(at::kFloat) * std::sqrt(value.size(-1));
}

void validate_simplex(std::string_view family, const at::Tensor& value) {
  if (!validating()) return;
  const double slack = simplex_slack(value);
  const at::Tensor sums =
      value.detach().sum(-1, false, c10::promoteTypes(value.scalar_type(), at::kFloat));
  validate(family, "value", sums,
           {1 - slack, 1 + slack, true, true, false, "sum to 1 along its last dimension"});
}

}  // namespace aleator::internal
