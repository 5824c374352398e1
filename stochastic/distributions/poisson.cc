#include "aleator/stochastic/distributions/poisson.h"

#include "aleator/stochastic/distributions/internal/large_counts.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

Poisson::Poisson(const Parameter& rate)
    : Family({this, "Poisson"}, {{"rate", rate, kNotNegative}}, kCount) {}

at::Tensor Poisson::log_prob(const at::Tensor& value) const {
  const at::Tensor k = wide(checked(value));
  const at::Tensor rate = wide(given(0));
  const at::Tensor usual = weigh(k, log_of(rate)) - rate - (k + 1).lgamma();
  return result_for(value, may_be_large(k) ? poisson_if_large(usual, k, rate) : usual);
}

at::Tensor Poisson::mode() const { return per_element(given(0).floor()); }

at::Tensor Poisson::cdf(const at::Tensor& point) const {
  const at::Tensor value = stepped(point);
  const IgnoreJumps trusted;
  const at::Tensor k = wide(checked(value, kAnyNumber)).detach().floor();
  const auto inside = [&](const at::Tensor& y) {
    return gamma_tail(y + 1, wide(given(0)), Tail::kUpper);
  };
  return result_for(value, only_where((k >= 0) & (k < kInf), k, 0, inside, k > 0));
}

at::Tensor Poisson::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor k = wide(checked(value, kAnyNumber)).detach().floor();
  const auto inside = [&](const at::Tensor& y) {
    return log_gamma_tail(y + 1, given(0), opposite(tail));
  };
  return tail_for(value, tail, (k >= 0) & (k < kInf), k, 0, inside, k > 0);
}

at::Tensor Poisson::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  return moved_into(
      rounded(poisson_draw(spread(wide(given(0)), draw_shape(sample_shape)), generator)), kCount);
}

Distribution::Neighbours Poisson::neighbours(const at::Tensor& drawn, Flatten flatten) const {
  const at::Tensor rate = flatten(given(0), {});
  const at::Tensor fixed = rate.detach();
  return {fixed, rate.div(above_zero(fixed)), flatten(drawn, {}) + 1};
}

std::vector<Distribution::WeakTerm> Poisson::weak_derivative(
    const at::Tensor& drawn, c10::function_ref<at::Tensor()> /*uniform*/) const {
  return {{drawn + 1, wide(rate()).flatten()}};
}

}  // namespace aleator
