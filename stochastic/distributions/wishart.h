#pragma once

#include "aleator/stochastic/distributions/internal/matrices.h"

namespace aleator {

// On positive definite matrices of size n, for df > n - 1. Its mean is df times the covariance, and
// its mode is NaN unless df > n + 1. Draws are differentiable once.
class Wishart final : public internal::LatentFamily {
 public:
  static Wishart from_covariance(const Parameter& df, const at::Tensor& covariance_matrix) {
    return {df, covariance_matrix, internal::MatrixForm::kCovariance};
  }
  static Wishart from_precision(const Parameter& df, const at::Tensor& precision_matrix) {
    return {df, precision_matrix, internal::MatrixForm::kPrecision};
  }
  static Wishart from_scale_tril(const Parameter& df, const at::Tensor& scale_tril) {
    return {df, scale_tril, internal::MatrixForm::kScaleTril};
  }

  at::Tensor df() const { return shown(0); }
  at::Tensor scale_tril() const { return shown(1, 2); }
  at::Tensor covariance_matrix() const;
  at::Tensor precision_matrix() const;

  SupportKind support_kind() const override { return SupportKind::kBounded; }
  // For formulas: the mean log-determinant of a draw, and the logarithm of the normaliser.
  at::Tensor mean_log_determinant() const;
  at::Tensor log_normaliser() const;

  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override;
  at::Tensor variance() const override;
  at::Tensor mode() const override;
  at::Tensor entropy() const override;

 private:
  Wishart(const Parameter& df, const at::Tensor& matrix, internal::MatrixForm form);
  int64_t size() const { return event_shape()[0]; }
  // (df - i) / 2, for each row i.
  at::Tensor halves() const;
  at::Tensor draw_latent(at::IntArrayRef sample_shape,
                         const OptionalGenerator& generator) const override;
  at::Tensor value_at(const at::Tensor& latent) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
};

}  // namespace aleator
