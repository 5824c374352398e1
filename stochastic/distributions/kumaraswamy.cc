#include "aleator/stochastic/distributions/kumaraswamy.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

namespace {

// log(1 - x^a), from log(x) and log(1 - x). Very near 1, only the second still tells x.
at::Tensor log1m_power(const at::Tensor& log_x, const at::Tensor& log_rest, const at::Tensor& a) {
  const auto formula = [&](const at::Tensor& y) { return log1m_exp(weigh(a, y)); };
  return only_where(log_rest > -60, log_x, -1, formula, a.log() + log_rest);
}

}  // namespace

Kumaraswamy::Kumaraswamy(const Parameter& concentration1, const Parameter& concentration0)
    : UnitFamily({this, "Kumaraswamy"},
                 {{"concentration1", concentration1, kPositive},
                  {"concentration0", concentration0, kPositive}},
                 kUnit) {}

at::Tensor Kumaraswamy::log_moment(int order) const {
  const at::Tensor b = wide(given(1));
  return b.log() + log_beta(1 + order / wide(given(0)), b);
}

at::Tensor Kumaraswamy::mean() const { return per_element(log_moment(1).exp()); }

at::Tensor Kumaraswamy::variance() const {
  const at::Tensor second = log_moment(2);
  return per_element(-second.exp() * (2 * log_moment(1) - second).expm1());
}

// x^a is Beta(1, b), but the mode does not carry over.
at::Tensor Kumaraswamy::mode() const {
  const at::Tensor a = given(0);
  const at::Tensor b = given(1);
  const at::Tensor inner = (a > 1) & (b > 1);
  const auto formula = [&](const at::Tensor& y) {
    return ((y - 1) / (y * at::where(inner, b, 2) - 1)).pow(1 / y);
  };
  const at::Tensor none = ((a < 1) & (b < 1)) | ((a == 1) & (b == 1));
  return per_element(only_where(inner, a, 2, formula, a > b).masked_fill(none, kNan));
}

at::Tensor Kumaraswamy::entropy() const {
  const at::Tensor a = wide(given(0));
  const at::Tensor b = wide(given(1));
  return per_batch(1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + kEuler) - a.log() - b.log());
}

at::Tensor Kumaraswamy::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const auto inside = [&](const at::Tensor& y) {
    return -(given(1) * log1m_exp(given(0) * y.log())).expm1();
  };
  return result_for(value, only_where((x > 0) & (x < 1), x, 0.5, inside, x > 0));
}

at::Tensor Kumaraswamy::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const auto inside = [&](const at::Tensor& y) {
    const at::Tensor log_power = wide(given(0)) * y.log();
    const auto log_hazard = [](const at::Tensor& t) { return log1m_exp(t).neg().log(); };
    return tail_of_log_hazard(
        wide(given(1)).log() + only_where(log_power > -40, log_power, -1, log_hazard, log_power),
        tail);
  };
  return tail_for(value, tail, (x > 0) & (x < 1), x, 0.5, inside, x > 0);
}

at::Tensor Kumaraswamy::icdf(const at::Tensor& value) const {
  return result_for(
      value, (log1m_exp(wide(checked(value, kUnit)).neg().log1p() / given(1)) / given(0)).exp());
}

at::Tensor Kumaraswamy::log_density(const at::Tensor& log_x, const at::Tensor& log_rest) const {
  const at::Tensor a = wide(given(0));
  const at::Tensor b = wide(given(1));
  return a.log() + b.log() + weigh(a - 1, log_x) + weigh(b - 1, log1m_power(log_x, log_rest, a));
}

at::Tensor Kumaraswamy::draw_latent(at::IntArrayRef sample_shape,
                                    const OptionalGenerator& generator) const {
  // The logarithms of 1 - x^a, and of x^a.
  const at::Tensor log_rest = uniform(sample_shape, generator).log() / given(1);
  const at::Tensor log_power = log1m_exp(log_rest);
  const at::Tensor root = wide(given(0)).reciprocal();
  return root * log_power - log1m_power(log_power, log_rest, root);
}

}  // namespace aleator
