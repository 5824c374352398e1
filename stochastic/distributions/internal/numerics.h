// Arithmetic that stays right, with finite gradients, where the obvious formula does not. For
// source files only: it brings in the operators that formulas use.
//
// `where` does not stop a NaN in the branch that it drops from reaching the gradient, so each
// function here first moves that branch's input somewhere harmless.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/rsub.h>
#include <ATen/ops/where.h>

#include <cmath>
#include <numbers>

#include "aleator/stochastic/distributions/validation.h"

namespace aleator::internal {

// For the log-probability of an impossible class, where arithmetic needs a number.
inline constexpr double kImpossible = -1e6;
inline constexpr double kPi = std::numbers::pi;
inline constexpr double kLog2 = std::numbers::ln2;
inline constexpr double kEuler = std::numbers::egamma;
inline const double kLogPi = std::log(kPi);
inline const double kLog2Pi = std::log(2 * kPi);

// In float64, on a device that has it: for terms that nearly cancel, such as two large lgammas.
at::ScalarType widest_dtype(const at::Tensor& beside);
at::Tensor wide(const at::Tensor& t);
double epsilon_of(at::ScalarType dtype);
// The nearest values of `t`'s dtype that lie in `range`, and are not subnormal at an open 0.
at::Tensor moved_into(const at::Tensor& t, const Range& range);

// log(p), with gradient 0 rather than NaN where p is 0. See also Note [Draws near an end].
at::Tensor log_of(const at::Tensor& p);
// log(1 - p), likewise where p is 1.
at::Tensor log_of_complement(const at::Tensor& p);

// weight * x, but 0 where the weight is 0 and x is not finite: the limit of p log p.
at::Tensor weigh(const at::Tensor& weight, const at::Tensor& x);

// `formula(x)` where `valid`, and `otherwise` elsewhere, where the formula is given `harmless`.
template <class Formula, class Otherwise>
at::Tensor only_where(const at::Tensor& valid, const at::Tensor& x, double harmless,
                      Formula formula, const Otherwise& otherwise) {
  return at::where(valid, formula(at::where(valid, x, harmless)), otherwise);
}

// exp(x), with gradient 0 rather than NaN where it overflows.
at::Tensor exp_or_infinity(const at::Tensor& x);
// log(1 + exp(x)).
at::Tensor log1p_exp(const at::Tensor& x);
// log(1 - exp(x)), for x <= 0.
at::Tensor log1m_exp(const at::Tensor& x);
// log(1 + x^2).
at::Tensor log1p_square(const at::Tensor& x);
// log1p(x) / x and expm1(x) / x, which are 1 at 0.
at::Tensor log1p_ratio(const at::Tensor& x);
at::Tensor expm1_ratio(const at::Tensor& x);
// The coefficients start with that of the lowest power.
at::Tensor polynomial(const at::Tensor& x, at::ArrayRef<double> coefficients);
at::Tensor log_beta(const at::Tensor& a, const at::Tensor& b);
// As `abs`, but with the derivative 1 at 0, for formulas that are smooth there.
at::Tensor magnitude(const at::Tensor& x);

// `t`, but at least the smallest normal float, so that it can divide.
at::Tensor above_zero(const at::Tensor& t);

// How far from 1 rounding can take the sum of a point on the simplex.
double simplex_slack(const at::Tensor& value);
// Whether lgammas of these are small enough for a float to add up without cancelling.
bool is_moderate(const at::Tensor& concentration);
// Whether a derivative may be asked for with respect to `t`.
bool is_variable(const at::Tensor& t);

// 0, 1, 2 and so on, on the device of `beside`.
at::Tensor counting(int64_t count, const at::Tensor& beside);
at::Tensor sum_last(const at::Tensor& t, int64_t dims);
c10::DimVector with_last(at::IntArrayRef shape, int64_t last);

}  // namespace aleator::internal
