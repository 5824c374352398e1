#include "aleator/stochastic/distributions/probabilities.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"

namespace aleator {

using namespace internal;

BinaryProbability BinaryProbability::widened() const { return {wide(given()), form_}; }

at::Tensor BinaryProbability::p() const { return is_logit() ? given().sigmoid() : given(); }

at::Tensor BinaryProbability::q() const {
  return is_logit() ? given().neg().sigmoid() : at::rsub(given(), 1);
}

at::Tensor BinaryProbability::log_p() const {
  return is_logit() ? at::log_sigmoid(given()) : log_of(given());
}

at::Tensor BinaryProbability::log_q() const {
  return is_logit() ? at::log_sigmoid(given().neg()) : log_of_complement(given());
}

at::Tensor BinaryProbability::logit() const { return is_logit() ? given() : log_p() - log_q(); }

ClassProbabilities::ClassProbabilities(std::string_view family, const Derived& value,
                                       ChanceForm form)
    : value_(value), form_(form) {
  const bool logits = is_logit();
  const char* argument = logits ? "logits" : "probs";
  const at::Tensor& given = value.first();
  TORCH_CHECK(given.size(-1) > 0, family, ": ", argument,
              " must have at least one class, but has the shape ", given.sizes());
  const auto normalise = [logits](const at::Tensor& t) {
    return logits ? t.log_softmax(-1) : divided(t, t.sum(-1, /*keepdim=*/true));
  };
  value_ = value.then(normalise);
  // Normalising turns every other fault into NaN.
  Range range = logits ? kAnyNumber : kNotNegative;
  range.constraint = logits ? "be finite or -inf, with a finite one in each row"
                            : "be finite and not negative, with a positive one in each row";
  const at::Tensor& rows = value_.first();
  if (may_be_excused(rows, range) || (!logits && may_be_excused(given, range))) {
    at::Tensor valid =
        lies_in(rows, range).logical_and(lies_in(given, range)).all(-1, /*keepdim=*/true);
    validate_unless_hidden(family, argument, range.constraint, [&] { return valid; });
    value_ = normalise(replaced_unless(valid, given, given.new_ones({})));
    return;
  }
  if (!logits) validate(family, argument, given, range);
  validate(family, argument, rows, range);
}

at::Tensor ClassProbabilities::wide_p() const {
  return is_logit() ? wide(normalised()).exp() : wide(normalised());
}

at::Tensor ClassProbabilities::log_p() const {
  return is_logit() ? normalised() : log_of(normalised());
}

at::Tensor ClassProbabilities::entropy() const { return weigh(p(), log_p()).sum(-1).neg(); }

}  // namespace aleator
