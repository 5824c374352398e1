#pragma once

#include "aleator/stochastic/distributions/internal/gaussian.h"
#include "aleator/stochastic/distributions/internal/matrices.h"

namespace aleator {

// `scale_tril` is the lower Cholesky factor of the covariance, and the cheapest way to give it.
class MultivariateNormal : public internal::Gaussian {
 public:
  static MultivariateNormal from_covariance(const at::Tensor& loc,
                                            const at::Tensor& covariance_matrix) {
    return {loc, covariance_matrix, internal::MatrixForm::kCovariance};
  }
  static MultivariateNormal from_precision(const at::Tensor& loc,
                                           const at::Tensor& precision_matrix) {
    return {loc, precision_matrix, internal::MatrixForm::kPrecision};
  }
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
