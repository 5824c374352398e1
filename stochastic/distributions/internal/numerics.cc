#include "aleator/stochastic/distributions/internal/numerics.h"

#include <ATen/Dispatch.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>

#include "aleator/stochastic/distributions/internal/unrounded.h"

namespace aleator::internal {
namespace {

struct Limits {
  double epsilon;
  double least;
  double most;
};

Limits limits_of(at::ScalarType dtype) {
  return AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, dtype, "distributions", [] {
    using Of = std::numeric_limits<scalar_t>;
    return Limits{static_cast<double>(Of::epsilon()), static_cast<double>(Of::min()),
                  static_cast<double>(Of::max())};
  });
}

// Near 0, by its series, whose derivatives are right there too.
template <class Formula>
at::Tensor ratio_of(const at::Tensor& x, at::ArrayRef<double> series, Formula numerator) {
  const IgnoreJumps trusted;
  const at::Tensor far = x.abs() > 1e-2;
  return only_where(
      far, x, 1, [&](const at::Tensor& y) { return numerator(y) / y; },
      polynomial(x.masked_fill(far, 0), series));
}

// Away from the ends the value itself serves, so that there is still a derivative by it.
at::Tensor mended_outside(const Range& safe, const at::Tensor& value, const at::Tensor& log,
                          c10::function_ref<at::Tensor()> exact) {
  const IgnoreJumps trusted;
  return known_in(value, safe) ? log
                               : at::where(lies_in(value, safe), log, exact().to(log.dtype()));
}

// Given log(value), and log(1 - value), these two mend it where `value` is a draw near an end.
at::Tensor unrounded_log(const at::Tensor& value, const at::Tensor& log) {
  const UnroundedDraw* kept = unrounded_of(value);
  if (kept == nullptr) return log;
  // The root, so that the logarithm's derivative is far from overflowing too.
  const double least = std::sqrt(limits_of(kept->dtype).least);
  return mended_outside({least, 1 / least, true, true}, value, log, [&] {
    return kept->is_logit ? at::log_sigmoid(kept->latent) : kept->latent;
  });
}

at::Tensor unrounded_log_of_complement(const at::Tensor& value, const at::Tensor& log) {
  const UnroundedDraw* kept = unrounded_of(value);
  if (kept == nullptr || !kept->is_logit) return log;
  const double most = 1 - std::sqrt(epsilon_of(kept->dtype));
  return mended_outside({0, most, true, true}, value, log,
                        [&] { return at::log_sigmoid(kept->latent.neg()); });
}

}  // namespace

at::ScalarType widest_dtype(const at::Tensor& beside) {
  return beside.is_mps() ? at::kFloat : at::kDouble;
}

at::Tensor wide(const at::Tensor& t) {
  if (t.scalar_type() == widest_dtype(t)) return t;
  return with_unrounded(t, [](const at::Tensor& one) { return one.to(widest_dtype(one)); });
}

double epsilon_of(at::ScalarType dtype) { return limits_of(dtype).epsilon; }

at::Tensor moved_into(const at::Tensor& t, const Range& range) {
  const IgnoreJumps trusted;
  const Limits limits = limits_of(t.scalar_type());
  const double low = range.has_low ? range.low : range.low == 0 ? limits.least : -limits.most;
  const double high = range.has_high    ? range.high
                      : range.high == 1 ? 1 - limits.epsilon / 2
                                        : limits.most;
  return known_in(t, {low, high, true, true}) ? t : t.clamp(low, high);
}

at::Tensor log_of(const at::Tensor& p) {
  const IgnoreJumps trusted;
  if (!is_variable(p) || known_in(p, kPositive)) return unrounded_log(p, p.log());
  const at::Tensor zero = p.eq(0);
  return unrounded_log(p, p.masked_fill(zero, 1).log().masked_fill(zero, -kInf));
}

at::Tensor log_of_complement(const at::Tensor& p) {
  const IgnoreJumps trusted;
  if (!is_variable(p) || known_in(p, kOpenUnit))
    return unrounded_log_of_complement(p, p.neg().log1p());
  const at::Tensor one = p.eq(1);
  return unrounded_log_of_complement(p,
                                     p.masked_fill(one, 0).neg().log1p().masked_fill(one, -kInf));
}

at::Tensor weigh(const at::Tensor& weight, const at::Tensor& x) {
  const IgnoreJumps trusted;
  if (known_in(x, kFinite)) return weight.mul(x);
  // An infinite product passes on no gradient, so that a term which is dropped later passes no NaN.
  const at::Tensor finite = x.isfinite();
  const at::Tensor product = weight.mul(x.where(finite, 0));
  return product.where(finite.logical_or(weight.eq(0)), weight.detach().mul(x.detach()));
}

at::Tensor exp_or_infinity(const at::Tensor& x) {
  const IgnoreJumps trusted;
  const double most = std::log(limits_of(x.scalar_type()).most) - 1e-3;
  if (known_in(x, {-kInf, most, true, true})) return x.exp();
  const at::Tensor beyond = x > most;
  return x.masked_fill(beyond, 0).exp().masked_fill(beyond, kInf);
}

at::Tensor log1p_exp(const at::Tensor& x) { return at::log_sigmoid(x.neg()).neg(); }

at::Tensor log1m_exp(const at::Tensor& x) {
  const IgnoreJumps trusted;
  const at::Tensor near = x > -kLog2;
  return only_where(
      near, x, -1, [](const at::Tensor& y) { return log_of(y.expm1().neg()); },
      x.masked_fill(near, -1).exp().neg().log1p());
}

at::Tensor log1p_square(const at::Tensor& x) {
  const IgnoreJumps trusted;
  // Past this the 1 is lost anyway, and the square may overflow.
  const at::Tensor far = x.abs() > 1e9;
  return only_where(
      far, x, 1, [](const at::Tensor& y) { return 2 * y.abs().log(); },
      x.masked_fill(far, 0).square().log1p());
}

at::Tensor log1p_ratio(const at::Tensor& x) {
  return ratio_of(x, {1, -1. / 2, 1. / 3, -1. / 4, 1. / 5, -1. / 6, 1. / 7, -1. / 8},
                  [](const at::Tensor& y) { return y.log1p(); });
}

at::Tensor expm1_ratio(const at::Tensor& x) {
  return ratio_of(x, {1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040},
                  [](const at::Tensor& y) { return y.expm1(); });
}

at::Tensor polynomial(const at::Tensor& x, at::ArrayRef<double> coefficients) {
  at::Tensor sum = x * coefficients.back();
  for (size_t power = coefficients.size() - 2; power > 0; --power)
    sum = (sum + coefficients[power]) * x;
  return sum + coefficients[0];
}

at::Tensor log_beta(const at::Tensor& a, const at::Tensor& b) {
  return a.lgamma() + b.lgamma() - (a + b).lgamma();
}

at::Tensor magnitude(const at::Tensor& x) {
  const IgnoreJumps trusted;
  return at::where(x < 0, x.neg(), x);
}

at::Tensor above_zero(const at::Tensor& t) {
  const IgnoreJumps trusted;
  return t.clamp_min(std::numeric_limits<float>::min());
}

double simplex_slack(const at::Tensor& value) {
  // At least a float's, since doubles are often made from floats.
  const double epsilon = std::max(epsilon_of(at::kFloat),
                                  value.is_floating_point() ? epsilon_of(value.scalar_type()) : 0);
  return 2 * epsilon + 8 * epsilon_of(at::kFloat) * std::sqrt(value.size(-1));
}

bool is_moderate(const at::Tensor& concentration) {
  return concentration.scalar_type() == at::kDouble ||
         on_host_in(concentration, {-kInf, 50, true, true});
}

bool is_variable(const at::Tensor& t) {
  return (t.requires_grad() && at::GradMode::is_enabled()) || has_tangents();
}

at::Tensor counting(int64_t count, const at::Tensor& beside) {
  return at::arange(count, at::device(beside.device()).dtype(at::kLong));
}

at::Tensor sum_last(const at::Tensor& t, int64_t dims) {
  return dims == 0 ? t : t.flatten(-dims).sum(-1);
}

c10::DimVector with_last(at::IntArrayRef shape, int64_t last) {
  c10::DimVector longer(shape);
  longer.push_back(last);
  return longer;
}

}  // namespace aleator::internal
