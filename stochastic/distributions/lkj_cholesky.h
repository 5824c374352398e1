// The LKJ distribution over Cholesky factors of correlation matrices.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator {

// The lower Cholesky factor of a random correlation matrix. The density of the correlation matrix
// is proportional to its determinant to the power `concentration - 1`. An event has the shape
// `[dim, dim]` and the dtype of `concentration`. It is lower triangular, with a positive diagonal
// and rows of length 1. Unlike torch's, this class has `rsample`. That method uses torch's
// approximate derivative of a Gamma draw, so a second derivative throws. The distribution has no
// `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf` or `enumerate_support`.
//
// Lewandowski, Kurowicka and Joe, "Generating Random Correlation Matrices Based on Vines and
// Extended Onion Method", 2009.
class LKJCholesky final : public internal::LatentFamily {
 public:
  // `dim` is the size of the matrix, and must be at least 2. `concentration` is the shape
  // parameter, which is 1 for uniform correlation matrices. It must be positive and finite. Throws
  // `c10::Error` if an argument is invalid.
  explicit LKJCholesky(int64_t dim, const Parameter& concentration = 1.0);

  // The size of the matrix.
  int64_t dim() const { return event_shape()[0]; }
  // The shape parameter.
  at::Tensor concentration() const { return shown(0); }

  SupportKind support_kind() const override { return SupportKind::kBounded; }

  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;

 private:
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
};

}  // namespace aleator
