// The multivariate normal distribution with a covariance of low rank plus a diagonal.
#pragma once

#include "aleator/stochastic/distributions/internal/gaussian.h"

namespace aleator {

// A normal distribution over vectors, whose covariance is of low rank plus a diagonal. The
// covariance is `cov_factor @ cov_factor.T + diag(cov_diag)`. Drawing, `log_prob` and `entropy`
// never form it, and factorise only a matrix of the size of the rank. An event is a real vector of
// length n, in the dtype of the parameters. The distribution has no `cdf`, `icdf` or
// `enumerate_support`.
//
// `loc()`, `covariance_matrix()`, `precision_matrix()` and `scale_tril()` return the parameters.
class LowRankMultivariateNormal : public internal::Gaussian {
 public:
  // `loc` is the mean, of shape `[..., n]`. It must be finite. `cov_factor` is the factor of the
  // low-rank part, of shape `[..., n, rank]`. It must be finite. `cov_diag` is the diagonal part,
  // of shape `[..., n]`. It must be positive and finite. Throws `c10::Error` if a parameter is
  // invalid, or if their shapes do not fit together.
  LowRankMultivariateNormal(const at::Tensor& loc, const at::Tensor& cov_factor,
                            const at::Tensor& cov_diag);

  // The factor of the low-rank part, of shape `[..., n, rank]`.
  at::Tensor cov_factor() const { return shown(1, 2); }
  // The diagonal part, of shape `[..., n]`.
  at::Tensor cov_diag() const { return shown(2, 1); }

  at::Tensor mahalanobis(const at::Tensor& offset) const override;
  at::Tensor half_log_determinant() const override;
  at::Tensor factor() const override { return given(1); }
  at::Tensor diagonal() const override { return given(2); }
  at::Tensor cholesky() const override;
  at::Tensor precision() const override;
  at::Tensor precision_diagonal() const override;

 private:
  // With D = diag(root^2) and S = D^(-1/2) cov_factor: lower lower^T = I + S^T S, and
  // explained = lower^(-1) S^T.
  struct Woodbury {
    at::Tensor root;
    at::Tensor lower;
    at::Tensor explained;
  };
  Woodbury woodbury() const;
};

}  // namespace aleator
