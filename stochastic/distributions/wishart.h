// The Wishart distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/matrices.h"

namespace aleator {

// The Wishart distribution over positive definite matrices. An event has the shape `[n, n]` and the
// dtype of the parameters. The mean is `df` times the covariance, which you give in one of three
// forms. The mode is NaN unless `df > n + 1`. `rsample` uses torch's approximate derivative of a
// Gamma draw, so a second derivative throws. The distribution has no `cdf`, `icdf` or
// `enumerate_support`.
//
// A draw that rounds to a singular matrix has its diagonal raised, where torch draws again and
// warns.
class Wishart final : public internal::LatentFamily {
 public:
  // `df` is the number of degrees of freedom, and must be finite and greater than `n - 1`. It may
  // be an integer tensor. `covariance_matrix` is the covariance, of shape `[..., n, n]`. It must be
  // symmetric and positive definite. Throws `c10::Error` if a parameter is invalid, or if their
  // shapes do not fit together.
  static Wishart from_covariance(const Parameter& df, const at::Tensor& covariance_matrix) {
    return {df, covariance_matrix, internal::MatrixForm::kCovariance};
  }
  // As `from_covariance`, but `precision_matrix` is the inverse of the covariance, and must be
  // symmetric and positive definite.
  static Wishart from_precision(const Parameter& df, const at::Tensor& precision_matrix) {
    return {df, precision_matrix, internal::MatrixForm::kPrecision};
  }
  // As `from_covariance`, but `scale_tril` is the Cholesky factor of the covariance, and must be
  // lower triangular, with a positive diagonal.
  static Wishart from_scale_tril(const Parameter& df, const at::Tensor& scale_tril) {
    return {df, scale_tril, internal::MatrixForm::kScaleTril};
  }

  // The number of degrees of freedom.
  at::Tensor df() const { return shown(0); }
  // The lower Cholesky factor of the covariance.
  at::Tensor scale_tril() const { return shown(1, 2); }
  // The covariance matrix.
  at::Tensor covariance_matrix() const;
  // The inverse of the covariance.
  at::Tensor precision_matrix() const;

  SupportKind support_kind() const override { return SupportKind::kBounded; }
  // The mean log-determinant of a draw, for formulas such as a KL divergence.
  at::Tensor mean_log_determinant() const;
  // The logarithm of the density's normalising constant, for such formulas too.
  at::Tensor log_normaliser() const;

  std::shared_ptr<const Transform> bijection() const override;

  using Distribution::log_prob;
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
