// A normal distribution over vectors, whose covariance is factor factor^T + diag(diagonal).
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator::internal {

class Gaussian : public Family {
 public:
  at::Tensor loc() const { return per_element(given(0)); }
  at::Tensor scale_tril() const { return per_matrix(cholesky()); }
  at::Tensor covariance_matrix() const;
  at::Tensor precision_matrix() const { return per_matrix(precision()); }

  bool has_rsample() const override { return true; }
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor mean() const override { return loc(); }
  at::Tensor variance() const override;
  at::Tensor mode() const override { return loc(); }
  at::Tensor entropy() const override;

  // For formulas: these are neither rounded nor expanded over the batch.

  // offset^T precision offset.
  virtual at::Tensor mahalanobis(const at::Tensor& offset) const = 0;
  virtual at::Tensor half_log_determinant() const = 0;
  virtual at::Tensor factor() const = 0;
  // Undefined if there is none.
  virtual at::Tensor diagonal() const { return {}; }
  virtual at::Tensor cholesky() const = 0;
  virtual at::Tensor precision() const = 0;
  virtual at::Tensor precision_diagonal() const { return precision().diagonal(0, -2, -1); }

 protected:
  using Family::Family;

 private:
  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override;
  at::Tensor per_matrix(const at::Tensor& matrix) const;
};

}  // namespace aleator::internal
