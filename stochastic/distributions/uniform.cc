#include "aleator/stochastic/distributions/uniform.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

using namespace internal;

Uniform::Uniform(const Parameter& low, const Parameter& high)
    : Family({this, "Uniform"}, {{"low", low, kFinite}, {"high", high, kFinite}}, kFinite) {
  require_of_parameters("high", "be greater than low", [&] { return given(1) > given(0); });
}
bool Uniform::has_moving_support() const { return is_variable(given(0)) || is_variable(given(1)); }

std::shared_ptr<const Transform> Uniform::bijection() const {
  return composed_of({SigmoidTransform(), AffineTransform(given(0), given(1) - given(0))});
}

at::Tensor Uniform::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = checked(value);
  const at::Tensor inside = (x >= given(0)) & (x <= given(1));
  require_value_within("lie in [low, high]", inside);
  return result_for(value, at::where(inside, -width().log(), -kInf));
}

at::Tensor Uniform::mean() const { return per_element(given(0) + width() / 2); }

at::Tensor Uniform::variance() const { return per_element(width().square() / 12); }

at::Tensor Uniform::entropy() const { return per_batch(width().log()); }

at::Tensor Uniform::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const auto inside = [&](const at::Tensor& y) { return (y - given(0)) / width(); };
  return result_for(value,
                    only_where((x >= given(0)) & (x <= given(1)), x, 0, inside, x > given(1)));
}

at::Tensor Uniform::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const at::Tensor is_inside = (x > given(0)) & (x < given(1));
  const at::Tensor y = x.where(is_inside, 0);
  const at::Tensor share =
      (tail == Tail::kLower ? y - wide(given(0)) : wide(given(1)) - y) / width();
  return tail_for(value, tail, is_inside, share, 1, &log_of, x > given(0));
}

at::Tensor Uniform::icdf(const at::Tensor& value) const {
  return result_for(value, wide(given(0)).lerp(wide(given(1)), wide(checked(value, kUnit))));
}

at::Tensor Uniform::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  return rounded(wide(given(0)).lerp(wide(given(1)), uniform(sample_shape, generator)));
}

at::Tensor Uniform::width() const { return wide(given(1)) - wide(given(0)); }

}  // namespace aleator
