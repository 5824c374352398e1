#include "aleator/stochastic/distributions/internal/gaussian.h"

#include "aleator/stochastic/distributions/internal/matrices.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {

at::Tensor Gaussian::per_matrix(const at::Tensor& matrix) const {
  return rounded(matrix).expand(with_last(draw_shape({}), event_shape()[0]));
}

at::Tensor Gaussian::covariance_matrix() const {
  const at::Tensor product = factor().matmul(factor().mT());
  return per_matrix(diagonal().defined() ? product + diagonal().diag_embed() : product);
}

at::Tensor Gaussian::log_prob(const at::Tensor& value) const {
  const at::Tensor distance = mahalanobis(checked(value) - given(0));
  return result_for(value, -(distance + event_shape()[0] * kLog2Pi) / 2 - half_log_determinant());
}

at::Tensor Gaussian::variance() const {
  const at::Tensor squares = factor().square().sum(-1);
  return per_element(diagonal().defined() ? squares + diagonal() : squares);
}

at::Tensor Gaussian::entropy() const {
  return per_batch_of(0, half_log_determinant() + event_shape()[0] * (1 + kLog2Pi) / 2);
}

at::Tensor Gaussian::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  c10::DimVector shape = draw_shape(sample_shape);
  const at::Tensor centre =
      diagonal().defined() ? given(0) + diagonal().sqrt() * normal(shape, generator) : given(0);
  shape.back() = factor().size(-1);
  return rounded(centre + times_vector(factor(), normal(shape, generator))).contiguous();
}

}  // namespace aleator::internal
