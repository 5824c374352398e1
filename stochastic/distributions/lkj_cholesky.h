#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The lower Cholesky factor of a correlation matrix whose density is proportional to its
// determinant^(concentration - 1). Draws are differentiable once.
//
// Lewandowski, Kurowicka and Joe, "Generating Random Correlation Matrices Based on Vines and
// Extended Onion Method", 2009.
class LKJCholesky final : public internal::LatentFamily {
 public:
  explicit LKJCholesky(int64_t dim, const Parameter& concentration = 1.0);

  int64_t dim() const { return event_shape()[0]; }
  at::Tensor concentration() const { return shown(0); }

  SupportKind support_kind() const override { return SupportKind::kBounded; }

  at::Tensor log_prob(const at::Tensor& value) const override;

 private:
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
};

}  // namespace aleator
