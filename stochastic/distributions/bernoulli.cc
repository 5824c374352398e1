#include "aleator/stochastic/distributions/bernoulli.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/rsub.h>

#include "aleator/stochastic/distributions/numerics.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator {

using internal::weigh;

Bernoulli Bernoulli::from_logits(const at::Tensor& logits) {
  internal::floating("Bernoulli", "logits", logits);
  if (internal::validating() && internal::always(logits.isfinite())) {
    return {logits, Kind::kFiniteLogits};
  }
  internal::validate("Bernoulli", "logits", "not be NaN", [&] { return logits.eq(logits); });
  return {logits, Kind::kLogits};
}

Bernoulli Bernoulli::from_probs(const at::Tensor& probs) {
  internal::floating("Bernoulli", "probs", probs);
  internal::validate("Bernoulli", "probs", "lie in [0, 1]",
                     [&] { return probs.ge(0).logical_and(probs.le(1)); });
  return {probs, Kind::kProbs};
}

at::Tensor Bernoulli::logits() const {
  return kind_ == Kind::kProbs ? log_prob_of_one().sub(log_prob_of_zero()) : parameter_;
}

at::Tensor Bernoulli::probs() const {
  return kind_ == Kind::kProbs ? parameter_ : parameter_.sigmoid();
}

at::Tensor Bernoulli::prob_of_zero() const {
  return kind_ == Kind::kProbs ? at::rsub(parameter_, 1) : parameter_.neg().sigmoid();
}

at::Tensor Bernoulli::log_prob_of_one() const {
  return kind_ == Kind::kProbs ? internal::log_of(parameter_) : at::log_sigmoid(parameter_);
}

at::Tensor Bernoulli::log_prob_of_zero() const {
  return kind_ == Kind::kProbs ? internal::log_of_complement(parameter_)
                               : at::log_sigmoid(parameter_.neg());
}

// In double, because a float's 24 bits would draw every rare outcome 6 times in 100 million.
at::Tensor Bernoulli::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  const at::Tensor wide = parameter_.to(at::kDouble);
  return empty_noise(draw_shape(sample_shape), at::kDouble)
      .uniform_(0, 1, generator)
      .lt(kind_ == Kind::kProbs ? wide : wide.sigmoid())
      .to(parameter_.scalar_type());
}

at::Tensor Bernoulli::checked(const at::Tensor& value) const {
  check_shape(value);
  internal::validate("Bernoulli", "value", "be 0 or 1",
                     [&] { return value.eq(0).logical_or(value.eq(1)); });
  return value.dtype() == parameter_.dtype() ? value : value.to(parameter_.scalar_type());
}

at::Tensor Bernoulli::log_prob(const at::Tensor& value) const {
  const at::Tensor ones = checked(value);
  if (kind_ == Kind::kFiniteLogits && ones.sizes() == batch_shape()) {
    return at::binary_cross_entropy_with_logits(parameter_, ones, {}, {}, at::Reduction::None)
        .neg();
  }
  return weigh(ones, log_prob_of_one()).add(weigh(at::rsub(ones, 1), log_prob_of_zero()));
}

at::Tensor Bernoulli::prob(const at::Tensor& value) const {
  const at::Tensor ones = checked(value);
  return ones.mul(probs()).add(at::rsub(ones, 1).mul(prob_of_zero()));
}

at::Tensor Bernoulli::mode() const {
  return parameter_.gt(kind_ == Kind::kProbs ? 0.5 : 0).to(parameter_.scalar_type());
}

at::Tensor Bernoulli::entropy() const {
  return weigh(probs(), log_prob_of_one()).add(weigh(prob_of_zero(), log_prob_of_zero())).neg();
}

at::Tensor Bernoulli::enumerate_support() const {
  return over_batch(at::arange(2, parameter_.options()));
}

}  // namespace aleator
