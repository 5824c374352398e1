#include "aleator/stochastic/distributions/normal.h"

#include <ATen/ops/result_type.h>
#include <ATen/ops/special_ndtri.h>

#include <cmath>
#include <numbers>

#include "aleator/stochastic/distributions/validation.h"

namespace aleator {
namespace {

const double kLogSqrtTwoPi = 0.5 * std::log(2 * std::numbers::pi);

}  // namespace

struct Normal::Checked {
  Checked(const Parameter& given_loc, const Parameter& given_scale)
      : loc(internal::floating("Normal", "loc", given_loc.beside(given_scale))),
        scale(internal::floating("Normal", "scale", given_scale.beside(given_loc))) {
    const std::optional<c10::DimVector> common = internal::broadcast(loc.sizes(), scale.sizes());
    TORCH_CHECK(common, "Normal: loc and scale must broadcast, but have the shapes ", loc.sizes(),
                " and ", scale.sizes());
    shape = *common;
    internal::validate("Normal", "loc", "be finite", [&] { return loc.isfinite(); });
    internal::validate("Normal", "scale", "be positive and finite",
                       [&] { return scale.gt(0).logical_and(scale.isfinite()); });
  }

  at::Tensor loc;
  at::Tensor scale;
  c10::DimVector shape;
};

Normal::Normal(const Parameter& loc, const Parameter& scale) : Normal(Checked(loc, scale)) {}

Normal::Normal(const Checked& checked)
    : Distribution(checked.shape), loc_(checked.loc), scale_(checked.scale) {}

at::Tensor Normal::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  const at::ScalarType dtype =
      loc_.dtype() == scale_.dtype() ? loc_.scalar_type() : at::result_type(loc_, scale_);
  return loc_.add(
      scale_.mul(empty_noise(draw_shape(sample_shape), dtype).normal_(0, 1, generator)));
}

at::Tensor Normal::standardised(const at::Tensor& value) const {
  check_shape(value);
  internal::validate("Normal", "value", "not be NaN", [&] { return value.eq(value); });
  return value.sub(loc_).div(scale_);
}

at::Tensor Normal::log_prob(const at::Tensor& value) const {
  return standardised(value).square().mul(-0.5).sub(scale_.log().add(kLogSqrtTwoPi));
}

at::Tensor Normal::entropy() const { return scale().log().add(0.5 + kLogSqrtTwoPi); }

// Through erfc, because 1 + erf rounds the left tail to 0.
at::Tensor Normal::cdf(const at::Tensor& value) const {
  return standardised(value).div(-std::numbers::sqrt2).erfc().mul(0.5);
}

at::Tensor Normal::icdf(const at::Tensor& value) const {
  check_shape(value);
  internal::validate("Normal", "value", "lie in [0, 1]",
                     [&] { return value.ge(0).logical_and(value.le(1)); });
  return loc_.add(scale_.mul(at::special_ndtri(value)));
}

}  // namespace aleator
