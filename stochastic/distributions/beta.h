#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// Its mean is concentration1 / (concentration1 + concentration0). Its mode is NaN where it has
// none, or two. Draws are differentiable once.
class Beta final : public internal::UnitFamily {
 public:
  Beta(const Parameter& concentration1, const Parameter& concentration0);

  at::Tensor concentration1() const { return shown(0); }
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
