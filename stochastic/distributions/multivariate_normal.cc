#include "aleator/stochastic/distributions/multivariate_normal.h"

namespace aleator {

using namespace internal;

MultivariateNormal::MultivariateNormal(const at::Tensor& loc, const at::Tensor& matrix,
                                       MatrixForm form)
    : Gaussian({this, "MultivariateNormal"},
               {{"loc", loc, kFinite, 1}, matrix_argument(matrix, form)}, kFinite) {
  replace(1, cholesky_from("MultivariateNormal", derived(1), form));
  const int64_t size = matrix.size(-1);
  TORCH_CHECK(loc.size(-1) == size || loc.size(-1) == 1, "MultivariateNormal: loc has the shape ",
              loc.sizes(), ", which does not fit a matrix of size ", size);
  set_shapes(batch_shape(), size);
}

at::Tensor MultivariateNormal::mahalanobis(const at::Tensor& offset) const {
  return solve_lower(given(1), offset).square().sum(-1);
}

at::Tensor MultivariateNormal::half_log_determinant() const { return log_diagonal_sum(given(1)); }

at::Tensor MultivariateNormal::precision() const { return inverse_from_cholesky(given(1)); }

}  // namespace aleator
