#include "aleator/stochastic/distributions/half_normal.h"

#include <ATen/ops/special_log_ndtr.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

HalfNormal::HalfNormal(const Parameter& scale)
    : Family({this, "HalfNormal"}, {{"scale", scale, kPositive}}, kNotNegative) {}

at::Tensor HalfNormal::log_prob(const at::Tensor& value) const {
  return result_for(
      value, (kLog2 - kLogPi) / 2 - given(0).log() - (checked(value) / given(0)).square() / 2);
}

at::Tensor HalfNormal::mean() const { return per_element(given(0) * std::sqrt(2 / kPi)); }

at::Tensor HalfNormal::variance() const { return per_element(given(0).square() * (1 - 2 / kPi)); }

at::Tensor HalfNormal::entropy() const {
  return per_batch(given(0).log() + (1 + kLogPi - kLog2) / 2);
}

at::Tensor HalfNormal::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = checked(value, kAnyNumber);
  const auto inside = [&](const at::Tensor& y) {
    return (y / (given(0) * std::numbers::sqrt2)).erf();
  };
  return result_for(value, only_where((x >= 0) & (x < kInf), x, 0, inside, x > 0));
}

at::Tensor HalfNormal::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const auto inside = [&](const at::Tensor& y) {
    const at::Tensor z = y / wide(given(0));
    const at::Tensor below = (z / std::numbers::sqrt2).erf();
    if (tail == Tail::kLower) return log_of_either(below, (z / std::numbers::sqrt2).erfc());
    return at::where(z < 1, below.clamp_max(0.9).neg().log1p(), at::special_log_ndtr(-z) + kLog2);
  };
  return tail_for(value, tail, (x > 0) & (x < kInf), x, 1, inside, x > 0);
}

at::Tensor HalfNormal::icdf(const at::Tensor& value) const {
  return result_for(value, given(0) * checked(value, kUnit).erfinv() * std::numbers::sqrt2);
}

at::Tensor HalfNormal::draw(at::IntArrayRef sample_shape,
                            const OptionalGenerator& generator) const {
  return moved_into(rounded(given(0) * normal(draw_shape(sample_shape), generator).abs()),
                    kPositive);
}

}  // namespace aleator
