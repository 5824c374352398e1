// The Gamma distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The Gamma distribution, whose mean is `concentration / rate`. An event is one number in [0, inf),
// in the dtype of the parameters. `rsample` uses torch's approximate derivative of a Gamma draw, so
// a second derivative throws. So does a derivative of `cdf` by `concentration`. The distribution
// has no `icdf` or `enumerate_support`.
class Gamma : public internal::PositiveFamily {
 public:
  // `concentration` is the shape parameter, and must be positive and finite. `rate` is the
  // reciprocal of the scale, and must be positive and finite. Throws `c10::Error` if a parameter is
  // invalid, or if their shapes do not broadcast.
  Gamma(const Parameter& concentration, const Parameter& rate);

  // The shape parameter.
  at::Tensor concentration() const { return shown(0); }
  // The reciprocal of the scale.
  at::Tensor rate() const { return shown(1); }

  using Distribution::log_prob;
  // As `Distribution::log_prob`. It is final, like `draw`, because `scored_draw` would not follow a
  // change to either.
  at::Tensor log_prob(const at::Tensor& value) const final {
    return PositiveFamily::log_prob(value);
  }
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 protected:
  Gamma(const char* name, const internal::Argument& concentration, const Parameter& rate);

 private:
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor cumulative(const at::Tensor& x) const override;
  at::Tensor log_cumulative(const at::Tensor& x, Tail tail) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const final;
};

}  // namespace aleator
