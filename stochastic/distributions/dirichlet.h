#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// On the simplex. Its mode is NaN where it has none, or several. Draws are differentiable once.
class Dirichlet final : public internal::LatentFamily {
 public:
  explicit Dirichlet(const at::Tensor& concentration);

  at::Tensor concentration() const { return shown(0, 1); }

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
};

namespace internal {
at::Tensor simplex_mode(const at::Tensor& concentration);
}

}  // namespace aleator
