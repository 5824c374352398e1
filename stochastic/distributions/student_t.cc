#include "aleator/stochastic/distributions/student_t.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"

namespace aleator {

using namespace internal;

namespace {

// The log of the standard density at 0. For a large df the lgammas cancel, and their series serves.
at::Tensor student_peak(const at::Tensor& df) {
  const at::Tensor half = df / 2;
  const auto series = [](const at::Tensor& h) {
    return polynomial(1 / h, {0, -1. / 8, 0, 1. / 192});
  };
  return only_where(half > 1e3, half, 1e3, series,
                    (half + 0.5).lgamma() - half.lgamma() - half.log() / 2) -
         kLog2Pi / 2;
}

}  // namespace

StudentT::StudentT(const Parameter& df, const Parameter& loc, const Parameter& scale)
    : Family({this, "StudentT"},
             {{"df", df, kPositive, 0, /*counts=*/true},
              {"loc", loc, kFinite},
              {"scale", scale, kPositive}},
             kFinite) {}

at::Tensor StudentT::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor df = wide(given(0));
  const at::Tensor z = (wide(checked(value)) - given(1)) / given(2);
  return result_for(
      value, student_peak(df) - wide(given(2)).log() - (df + 1) / 2 * log1p_square(z / df.sqrt()));
}

at::Tensor StudentT::mean() const {
  const IgnoreJumps trusted;
  return per_element(at::where(given(0) > 1, given(1), kNan));
}

at::Tensor StudentT::variance() const {
  const IgnoreJumps trusted;
  const auto formula = [&](const at::Tensor& df) { return given(2).square() * df / (df - 2); };
  return per_element(
      only_where(given(0) > 2, given(0), 3, formula, kInf).masked_fill(given(0) <= 1, kNan));
}

at::Tensor StudentT::entropy() const {
  const IgnoreJumps trusted;
  const at::Tensor half = wide(given(0)) / 2;
  const auto series = [](const at::Tensor& h) {
    return polynomial(1 / h, {0.5, 3. / 8, 1. / 16, -1. / 64});
  };
  const at::Tensor rest = only_where(half > 1e3, half, 1e3, series,
                                     (half + 0.5) * ((half + 0.5).digamma() - half.digamma()));
  return per_batch_of(1, wide(given(2)).log() - student_peak(2 * half) + rest);
}

at::Tensor StudentT::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  const c10::DimVector shape = draw_shape(sample_shape);
  const at::Tensor half = given(0) / 2;
  const at::Tensor log_spread =
      wide(half.log() - log_gamma_draw(spread(half, shape), generator)) / 2;
  return moved_into(
      rounded(given(1) + given(2) * log_spread.clamp_max(700).exp() * normal(shape, generator)),
      kFinite);
}

}  // namespace aleator
