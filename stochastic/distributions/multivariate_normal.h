// The multivariate normal distribution.
#pragma once

#include "aleator/stochastic/distributions/internal/gaussian.h"
#include "aleator/stochastic/distributions/internal/matrices.h"

namespace aleator {

// A normal distribution over vectors, with a full covariance matrix. An event is a real vector of
// length n, in the dtype of the parameters. Give the covariance in one of three forms. `scale_tril`
// is the cheapest, since the others must be factorised. The distribution has no `cdf`, `icdf` or
// `enumerate_support`.
//
// `loc()`, `covariance_matrix()`, `precision_matrix()` and `scale_tril()` return the parameters.
class MultivariateNormal : public internal::Gaussian {
 public:
  // `loc` is the mean, of shape `[..., n]`. It must be finite. `covariance_matrix` is the
  // covariance, of shape `[..., n, n]`. It must be symmetric and positive definite. Throws
  // `c10::Error` if a parameter is invalid, or if their shapes do not fit together.
  static MultivariateNormal from_covariance(const at::Tensor& loc,
                                            const at::Tensor& covariance_matrix) {
    return {loc, covariance_matrix, internal::MatrixForm::kCovariance};
  }
  // As `from_covariance`, but `precision_matrix` is the inverse of the covariance, and must be
  // symmetric and positive definite.
  static MultivariateNormal from_precision(const at::Tensor& loc,
                                           const at::Tensor& precision_matrix) {
    return {loc, precision_matrix, internal::MatrixForm::kPrecision};
  }
  // As `from_covariance`, but `scale_tril` is the Cholesky factor of the covariance, and must be
  // lower triangular, with a positive diagonal.
  static MultivariateNormal from_scale_tril(const at::Tensor& loc, const at::Tensor& scale_tril) {
    return {loc, scale_tril, internal::MatrixForm::kScaleTril};
  }

  at::Tensor mahalanobis(const at::Tensor& offset) const override;
  at::Tensor half_log_determinant() const override;
  at::Tensor factor() const override { return given(1); }
  at::Tensor cholesky() const override { return given(1); }
  at::Tensor precision() const override;

 private:
  MultivariateNormal(const at::Tensor& loc, const at::Tensor& matrix, internal::MatrixForm form);
};

}  // namespace aleator
