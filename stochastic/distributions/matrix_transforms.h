// Transforms onto the matrices that covariances and correlations are given as.
#pragma once

#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

// Maps a real vector to the Cholesky factor of a correlation matrix. The shape
// `[..., n * (n - 1) / 2]` becomes `[..., n, n]`. The tanh of each element is a partial
// correlation, and these fill the rows below the diagonal in order. The Jacobian is that of the
// elements below the diagonal.
class CorrCholeskyTransform : public Transform {
 public:
  std::string name() const override { return "CorrCholeskyTransform"; }
  bool equals(const Transform& other) const override { return both<CorrCholeskyTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  int64_t event_dim() const override { return 1; }
  int64_t image_event_dim() const override { return 2; }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override;
  at::Tensor in_range(const at::Tensor& y) const override;
};

// Maps a square matrix to a lower triangular one with a positive diagonal. It keeps what is below
// the diagonal, exponentiates the diagonal, and drops the rest. It is not one-to-one, so
// `log_abs_det_jacobian` throws `c10::NotImplementedError`, and a distribution that uses it has
// draws but no density.
class LowerCholeskyTransform : public Transform {
 public:
  std::string name() const override { return "LowerCholeskyTransform"; }
  bool equals(const Transform& other) const override { return both<LowerCholeskyTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  // Always throws, since the map is not one-to-one.
  at::Tensor log_abs_det_jacobian(const at::Tensor& /*x*/, const at::Tensor& /*y*/) const override {
    lacks_jacobian();
  }
  int64_t event_dim() const override { return 2; }
};

// Maps a square matrix to a positive definite one. The result is `L @ L.T`, where `L` is what
// `LowerCholeskyTransform` gives. The map is not one-to-one, so `log_abs_det_jacobian` throws
// `c10::NotImplementedError`, and a distribution that uses it has draws but no density.
class PositiveDefiniteTransform : public Transform {
 public:
  std::string name() const override { return "PositiveDefiniteTransform"; }
  bool equals(const Transform& other) const override {
    return both<PositiveDefiniteTransform>(other);
  }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  // Always throws, since the map is not one-to-one.
  at::Tensor log_abs_det_jacobian(const at::Tensor& /*x*/, const at::Tensor& /*y*/) const override {
    lacks_jacobian();
  }
  int64_t event_dim() const override { return 2; }
};

namespace internal {
// Maps n (n + 1) / 2 real numbers one-to-one onto the positive definite matrices of the side n.
std::shared_ptr<const Transform> onto_positive_definite();
}  // namespace internal

}  // namespace aleator
