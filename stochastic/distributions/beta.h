// The Beta distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The Beta distribution, whose mean is `concentration1 / (concentration1 + concentration0)`. An
// event is one number in [0, 1], in the dtype of the parameters. The mode is NaN if the density has
// no single maximum. `rsample` uses torch's approximate derivative of a Gamma draw, so a second
// derivative throws. The distribution has no `cdf`, `icdf` or `enumerate_support`.
class Beta final : public internal::UnitFamily {
 public:
  // `concentration1` is the concentration that pulls towards 1, often called alpha. It must be
  // positive and finite. `concentration0` is the concentration that pulls towards 0, often called
  // beta. It must be positive and finite. Throws `c10::Error` if a parameter is invalid, or if
  // their shapes do not broadcast.
  Beta(const Parameter& concentration1, const Parameter& concentration0);

  // The concentration that pulls towards 1, often called alpha.
  at::Tensor concentration1() const { return shown(0); }
  // The concentration that pulls towards 0, often called beta.
  at::Tensor concentration0() const { return shown(1); }

  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  at::Tensor log_density(const at::Tensor& log_x, const at::Tensor& log_rest) const override;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
};

}  // namespace aleator
