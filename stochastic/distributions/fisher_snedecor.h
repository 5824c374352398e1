// The F distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The F distribution, a ratio of two `Chi2` draws, each over its degrees of freedom. An event is
// one positive number, in the dtype of the parameters. The mean is infinite for `df2 <= 2` and the
// variance for `df2 <= 4`, where torch's are NaN. `rsample` uses torch's approximate derivative of
// a Gamma draw, so a second derivative throws. The distribution has no `cdf`, `icdf` or
// `enumerate_support`.
class FisherSnedecor final : public internal::PositiveFamily {
 public:
  // `df1` is the numerator's degrees of freedom, and must be positive and finite. It may be an
  // integer tensor. `df2` is the denominator's degrees of freedom, and must be positive and finite.
  // It may be an integer tensor. Throws `c10::Error` if a parameter is invalid, or if their shapes
  // do not broadcast.
  FisherSnedecor(const Parameter& df1, const Parameter& df2);

  // The numerator's degrees of freedom.
  at::Tensor df1() const { return shown(0); }
  // The denominator's degrees of freedom.
  at::Tensor df2() const { return shown(1); }

  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator
