#include "aleator/stochastic/distributions/exponential.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

Exponential::Exponential(const Parameter& rate)
    : Family({this, "Exponential"}, {{"rate", rate, kPositive}}, kNotNegative) {}

at::Tensor Exponential::log_prob(const at::Tensor& value) const {
  return result_for(value, given(0).log() - given(0) * checked(value));
}

at::Tensor Exponential::mean() const { return per_element(given(0).reciprocal()); }

at::Tensor Exponential::variance() const { return per_element(given(0).pow(-2)); }

at::Tensor Exponential::entropy() const { return per_batch(1 - given(0).log()); }

at::Tensor Exponential::cdf(const at::Tensor& value) const {
  return result_for(value,
                    -(-given(0) * moved_into(checked(value, kAnyNumber), kNotNegative)).expm1());
}

at::Tensor Exponential::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const auto inside = [&](const at::Tensor& y) { return tail_of_hazard(wide(given(0)) * y, tail); };
  return tail_for(value, tail, (x > 0) & (x < kInf), x, 1, inside, x > 0);
}

at::Tensor Exponential::icdf(const at::Tensor& value) const {
  return result_for(value, -checked(value, kUnit).neg().log1p() / given(0));
}

at::Tensor Exponential::draw(at::IntArrayRef sample_shape,
                             const OptionalGenerator& generator) const {
  const at::Tensor standard = -uniform(sample_shape, generator).log().to(working_dtype());
  return moved_into(rounded(standard / given(0)), kPositive);
}

}  // namespace aleator
