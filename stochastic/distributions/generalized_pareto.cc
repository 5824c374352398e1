#include "aleator/stochastic/distributions/generalized_pareto.h"

#include "aleator/stochastic/distributions/composite_transforms.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

GeneralizedPareto::GeneralizedPareto(const Parameter& loc, const Parameter& scale,
                                     const Parameter& concentration)
    : Family({this, "GeneralizedPareto"},
             {{"loc", loc, kFinite},
              {"scale", scale, kPositive},
              {"concentration", concentration, kFinite}},
             kFinite) {}
bool GeneralizedPareto::has_moving_support() const {
  return is_variable(given(0)) ||
         ((is_variable(given(1)) || is_variable(given(2))) && !always_in(given(2), kNotNegative));
}

at::Tensor GeneralizedPareto::standardised(const at::Tensor& x) const {
  return (wide(x) - wide(given(0))) / wide(given(1));
}

// Of a standardised value inside the support. One that was rounded past the upper end stays finite.
at::Tensor GeneralizedPareto::hazard(const at::Tensor& z) const {
  const IgnoreJumps trusted;
  return z * log1p_ratio((given(2) * z).clamp_min(epsilon_of(z.scalar_type()) - 1));
}

at::Tensor GeneralizedPareto::at_hazard(const at::Tensor& total) const {
  const IgnoreJumps trusted;
  return given(0) + given(1) * total * expm1_ratio((given(2) * total).clamp_max(700));
}

at::Tensor GeneralizedPareto::upper_end() const {
  const IgnoreJumps trusted;
  const auto formula = [&](const at::Tensor& shape) {
    return wide(given(0)) - wide(given(1)) / shape;
  };
  return only_where(given(2) < 0, wide(given(2)), -1, formula, kInf);
}

std::shared_ptr<const Transform> GeneralizedPareto::bijection() const {
  // The quantiles serve whether or not the support has an upper end.
  return composed_of(
      {SigmoidTransform(), InverseTransform(CumulativeDistributionTransform(*this))});
}

at::Tensor GeneralizedPareto::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = checked(value);
  const at::Tensor slack = 2 * epsilon_of(dtype()) * (x.abs() + given(0).abs());
  const at::Tensor inside = (x >= given(0)) & (x - slack <= upper_end());
  require_value_within(
      "be at least loc, and at most loc - scale / concentration if that is negative", inside);
  const auto formula = [&](const at::Tensor& z) {
    return -wide(given(1)).log() - (wide(given(2)) + 1) * hazard(z);
  };
  return result_for(value, only_where(inside, standardised(x), 0, formula, -kInf));
}

at::Tensor GeneralizedPareto::mean() const {
  const IgnoreJumps trusted;
  const auto formula = [&](const at::Tensor& shape) { return given(0) + given(1) / (1 - shape); };
  return per_element(only_where(given(2) < 1, given(2), 0, formula, kInf));
}

at::Tensor GeneralizedPareto::variance() const {
  const IgnoreJumps trusted;
  const auto formula = [&](const at::Tensor& shape) {
    return (given(1) / (1 - shape)).square() / (1 - 2 * shape);
  };
  return per_element(only_where(given(2) < 0.5, given(2), 0, formula, kInf));
}

at::Tensor GeneralizedPareto::mode() const {
  return per_element(at::where(given(2) < -1, upper_end(), given(0)));
}

at::Tensor GeneralizedPareto::entropy() const {
  return per_batch_of(0, given(1).log() + given(2) + 1);
}

at::Tensor GeneralizedPareto::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = checked(value, kAnyNumber);
  const at::Tensor inside = (x >= given(0)) & (x < upper_end());
  const auto formula = [&](const at::Tensor& z) { return -hazard(z).neg().expm1(); };
  return result_for(value,
                    only_where(inside, standardised(x.where(inside, 0)), 0, formula, x > given(0)));
}

at::Tensor GeneralizedPareto::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = checked(value, kAnyNumber);
  const at::Tensor inside = (x > given(0)) & (x < upper_end());
  const auto formula = [&](const at::Tensor& z) { return tail_of_hazard(hazard(z), tail); };
  return tail_for(value, tail, inside, standardised(x.where(inside, 0)), 1e-9, formula,
                  x > given(0));
}

at::Tensor GeneralizedPareto::icdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor u = wide(checked(value, kUnit));
  const auto formula = [&](const at::Tensor& y) { return at_hazard(-y.neg().log1p()); };
  return result_for(value, only_where(u < 1, u, 0, formula, upper_end()));
}

at::Tensor GeneralizedPareto::draw(at::IntArrayRef sample_shape,
                                   const OptionalGenerator& generator) const {
  return moved_into(rounded(at_hazard(-uniform(sample_shape, generator).log())), kFinite);
}

}  // namespace aleator
