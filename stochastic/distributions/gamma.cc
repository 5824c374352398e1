#include "aleator/stochastic/distributions/gamma.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

Gamma::Gamma(const Parameter& concentration, const Parameter& rate)
    : Gamma("Gamma", {"concentration", concentration, kPositive}, rate) {}

Gamma::Gamma(const char* name, const Argument& concentration, const Parameter& rate)
    : PositiveFamily({this, name}, {concentration, {"rate", rate, kPositive}}, kNotNegative) {}

at::Tensor Gamma::mean() const { return per_element(given(0) / given(1)); }

at::Tensor Gamma::variance() const { return per_element(given(0) / given(1).square()); }

at::Tensor Gamma::mode() const { return per_element((given(0) - 1).clamp_min(0) / given(1)); }

at::Tensor Gamma::entropy() const {
  const at::Tensor a = wide(given(0));
  return per_batch(a + a.lgamma() + (1 - a) * a.digamma() - wide(given(1)).log());
}

at::Tensor Gamma::log_density(const at::Tensor& x, const at::Tensor& log_x) const {
  const auto formula = [](const at::Tensor& a, const at::Tensor& rate, const at::Tensor& y,
                          const at::Tensor& log_y) {
    return a * rate.log() - a.lgamma() + weigh(a - 1, log_y) - rate * y;
  };
  if (is_moderate(given(0))) return formula(given(0), given(1), x, log_x);
  const at::Tensor normal = x >= std::numeric_limits<float>::min();
  const auto log = [](const at::Tensor& y) { return y.log(); };
  return formula(wide(given(0)), wide(given(1)), wide(x),
                 only_where(normal, wide(x), 1, log, log_x));
}

at::Tensor Gamma::cumulative(const at::Tensor& x) const {
  return gamma_tail(given(0), given(1) * x, Tail::kLower);
}

at::Tensor Gamma::log_cumulative(const at::Tensor& x, Tail tail) const {
  return log_gamma_tail(given(0), wide(given(1)) * x, tail);
}

at::Tensor Gamma::draw_latent(at::IntArrayRef sample_shape,
                              const OptionalGenerator& generator) const {
  return log_gamma_draw(spread(given(0), draw_shape(sample_shape)), generator) - given(1).log();
}

// The same draw, without the way through logarithms where that is not needed.
at::Tensor Gamma::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  if (!gamma_is_safe(given(0))) return PositiveFamily::draw(sample_shape, generator);
  return moved_into(
      rounded(gamma_draw(spread(given(0), draw_shape(sample_shape)), generator) / given(1)),
      kPositive);
}

}  // namespace aleator
