#include "aleator/stochastic/distributions/pareto.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"
#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

using namespace internal;

Pareto::Pareto(const Parameter& scale, const Parameter& alpha)
    : PositiveFamily({this, "Pareto"}, {{"scale", scale, kPositive}, {"alpha", alpha, kPositive}},
                     kPositive) {}
bool Pareto::has_moving_support() const { return is_variable(given(0)); }

std::shared_ptr<const Transform> Pareto::bijection() const {
  return composed_of({ExpTransform(), AffineTransform(given(0), given(0))});
}

at::Tensor Pareto::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor log_prob = PositiveFamily::log_prob(value);
  const at::Tensor inside = value >= given(0);
  require_value_within("be at least scale", inside);
  return at::where(inside, log_prob, -kInf);
}

at::Tensor Pareto::mean() const {
  const IgnoreJumps trusted;
  return per_element(only_where(
      given(1) > 1, given(1), 2, [&](const at::Tensor& a) { return given(0) * a / (a - 1); },
      kInf));
}

at::Tensor Pareto::variance() const {
  const IgnoreJumps trusted;
  const auto formula = [&](const at::Tensor& a) {
    return (given(0) / (a - 1)).square() * a / (a - 2);
  };
  return per_element(only_where(given(1) > 2, given(1), 3, formula, kInf));
}

at::Tensor Pareto::entropy() const {
  return per_batch(given(0).log() - given(1).log() + 1 / given(1) + 1);
}

at::Tensor Pareto::icdf(const at::Tensor& value) const {
  return result_for(value, given(0) * (checked(value, kUnit).neg().log1p() / -given(1)).exp());
}

at::Tensor Pareto::log_density(const at::Tensor& /*x*/, const at::Tensor& log_x) const {
  return given(1).log() - given(1) * (wide(log_x) - wide(given(0)).log()) - log_x;
}

at::Tensor Pareto::cumulative(const at::Tensor& x) const {
  return -(-given(1) * ((x - given(0)).clamp_min(0) / given(0)).log1p()).expm1();
}

at::Tensor Pareto::log_cumulative(const at::Tensor& x, Tail tail) const {
  const at::Tensor scale = wide(given(0));
  return tail_of_hazard(wide(given(1)) * ((x - scale).clamp_min(0) / scale).log1p(), tail);
}

at::Tensor Pareto::draw_latent(at::IntArrayRef sample_shape,
                               const OptionalGenerator& generator) const {
  return wide(given(0)).log() - uniform(sample_shape, generator).log() / given(1);
}

at::Tensor Pareto::log_prob_at(const at::Tensor& latent) const {
  return at::where(latent >= wide(given(0)).log(), PositiveFamily::log_prob_at(latent), -kInf);
}

// exp(log(scale)) can round to less than scale.
at::Tensor Pareto::value_at(const at::Tensor& latent) const {
  const at::Tensor value = PositiveFamily::value_at(latent);
  return at::where(value < given(0), rounded(given(0)), value);
}

}  // namespace aleator
