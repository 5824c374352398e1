#include "aleator/stochastic/distributions/half_cauchy.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

namespace {

// tan(u pi / 2), without the rounding of pi that spoils it near 1.
at::Tensor quarter_turn_tangent(const at::Tensor& u) {
  return (u * (kPi / 2)).sin() / ((1 - u) * (kPi / 2)).sin();
}

}  // namespace

HalfCauchy::HalfCauchy(const Parameter& scale)
    : Family({this, "HalfCauchy"}, {{"scale", scale, kPositive}}, kNotNegative) {}

at::Tensor HalfCauchy::log_prob(const at::Tensor& value) const {
  return result_for(value,
                    (kLog2 - kLogPi) - given(0).log() - log1p_square(checked(value) / given(0)));
}

at::Tensor HalfCauchy::entropy() const { return per_batch(given(0).log() + kLog2Pi); }

at::Tensor HalfCauchy::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  return result_for(
      value, moved_into(checked(value, kAnyNumber), kNotNegative).atan2(given(0)) * (2 / kPi));
}

at::Tensor HalfCauchy::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const auto inside = [&](const at::Tensor& y) {
    const at::Tensor below = y.atan2(wide(given(0))) * (2 / kPi);
    const at::Tensor above = wide(given(0)).atan2(y) * (2 / kPi);
    return tail == Tail::kLower ? log_of_either(below, above) : log_of_either(above, below);
  };
  return tail_for(value, tail, (x > 0) & (x < kInf), x, 1, inside, x > 0);
}

at::Tensor HalfCauchy::icdf(const at::Tensor& value) const {
  return result_for(value, given(0) * quarter_turn_tangent(checked(value, kUnit)));
}

at::Tensor HalfCauchy::draw(at::IntArrayRef sample_shape,
                            const OptionalGenerator& generator) const {
  return moved_into(rounded(given(0) * quarter_turn_tangent(uniform(sample_shape, generator))),
                    kPositive);
}

}  // namespace aleator
