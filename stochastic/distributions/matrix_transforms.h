// Transforms onto the matrices that covariances and correlations are given as.
#pragma once

#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

// From n (n - 1) / 2 reals onto the Cholesky factors of n x n correlation matrices. The tanh of
// each is a partial correlation, and they fill the rows below the diagonal in order.
class CorrCholeskyTransform : public Transform {
 public:
  std::string name() const override { return "CorrCholeskyTransform"; }
  bool equals(const Transform& other) const override { return both<CorrCholeskyTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  // By the elements below the diagonal.
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& y) const override;
  int64_t event_dim() const override { return 1; }
  int64_t image_event_dim() const override { return 2; }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override;
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override;
  at::Tensor in_range(const at::Tensor& y) const override;
};

// Keeps what is below the diagonal, and exponentiates the diagonal. It drops the rest, so it gives
// no density.
class LowerCholeskyTransform : public Transform {
 public:
  std::string name() const override { return "LowerCholeskyTransform"; }
  bool equals(const Transform& other) const override { return both<LowerCholeskyTransform>(other); }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& /*x*/, const at::Tensor& /*y*/) const override {
    lacks_jacobian();
  }
  int64_t event_dim() const override { return 2; }
};

// L L^T, for the L of LowerCholeskyTransform.
class PositiveDefiniteTransform : public Transform {
 public:
  std::string name() const override { return "PositiveDefiniteTransform"; }
  bool equals(const Transform& other) const override {
    return both<PositiveDefiniteTransform>(other);
  }
  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor inverse(const at::Tensor& y) const override;
  at::Tensor log_abs_det_jacobian(const at::Tensor& /*x*/, const at::Tensor& /*y*/) const override {
    lacks_jacobian();
  }
  int64_t event_dim() const override { return 2; }
};

}  // namespace aleator
