#include "aleator/stochastic/distributions/von_mises.h"

#include <ATen/ops/special_i0e.h>
#include <ATen/ops/special_i1e.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

using namespace internal;

namespace {

// 1 - I1 / I0, by its series where that would cancel.
at::Tensor circular_variance(const at::Tensor& kappa) {
  const auto series = [](const at::Tensor& k) {
    return polynomial(1 / k, {0, 1. / 2, 1. / 8, 1. / 8});
  };
  return only_where(kappa > 1e4, kappa, 1e4, series,
                    1 - at::special_i1e(kappa) / at::special_i0e(kappa));
}

}  // namespace

VonMises::VonMises(const Parameter& loc, const Parameter& concentration)
    : Family({this, "VonMises"},
             {{"loc", loc, kFinite}, {"concentration", concentration, kPositive}}, kFinite) {}

std::shared_ptr<const Transform> VonMises::bijection() const {
  return composed_of({SigmoidTransform(), AffineTransform(-kPi, 2 * kPi)});
}

// As 1 - cos would round a small angle away.
at::Tensor VonMises::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor versine = 2 * ((checked(value) - given(0)) / 2).sin().square();
  return result_for(value, -given(1) * versine - at::special_i0e(given(1)).log() - kLog2Pi);
}

at::Tensor VonMises::variance() const {
  const IgnoreJumps trusted;
  return per_element(circular_variance(wide(given(1))));
}

at::Tensor VonMises::entropy() const {
  const IgnoreJumps trusted;
  const at::Tensor kappa = wide(given(1));
  return per_batch_of(0, kLog2Pi + at::special_i0e(kappa).log() + kappa * circular_variance(kappa));
}

// Rejection from a wrapped Cauchy, in half-angles so that no concentration loses precision.
at::Tensor VonMises::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  const at::Tensor kappa = wide(given(1));
  const at::Tensor least = 0.5 + 0.5 / ((2 * kappa).hypot(kappa.new_ones({})) + 2 * kappa);
  const at::Tensor width = (least / (least + 2 * kappa)).sqrt();
  at::Tensor angle;
  at::Tensor done;
  do {
    const at::Tensor half = (width * ((uniform(sample_shape, generator) - 0.5) * kPi).tan()).atan();
    const at::Tensor c = least + 2 * kappa * half.sin().square();
    // Written so that an unchecked NaN is accepted, and the loop ends.
    const at::Tensor accepted = ~((c / uniform(sample_shape, generator)).log() + 1 < c);
    angle = done.defined() ? at::where(done, angle, 2 * half) : 2 * half;
    done = done.defined() ? done | accepted : accepted;
  } while (!always(done));
  angle = angle + given(0);
  return rounded(angle - 2 * kPi * (angle / (2 * kPi)).round());
}

}  // namespace aleator
