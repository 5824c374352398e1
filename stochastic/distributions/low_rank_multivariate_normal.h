#pragma once

#include "aleator/stochastic/distributions/internal/gaussian.h"

namespace aleator {

// The covariance is cov_factor cov_factor^T + diag(cov_diag). Drawing, `log_prob` and `entropy`
// never form it, and factor only a matrix the size of the rank.
class LowRankMultivariateNormal : public internal::Gaussian {
 public:
  LowRankMultivariateNormal(const at::Tensor& loc, const at::Tensor& cov_factor,
                            const at::Tensor& cov_diag);

  at::Tensor cov_factor() const { return shown(1, 2); }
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
