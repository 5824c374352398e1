#include "aleator/stochastic/distributions/low_rank_multivariate_normal.h"

#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_cholesky_ex.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include "aleator/stochastic/distributions/internal/matrices.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

LowRankMultivariateNormal::LowRankMultivariateNormal(const at::Tensor& loc,
                                                     const at::Tensor& cov_factor,
                                                     const at::Tensor& cov_diag)
    : Gaussian({this, "LowRankMultivariateNormal"},
               {{"loc", loc, kFinite, 1},
                {"cov_factor", cov_factor, kFinite, 2},
                {"cov_diag", cov_diag, kPositive, 1}},
               kFinite) {
  TORCH_CHECK(cov_factor.size(-2) == loc.size(-1) && cov_diag.size(-1) == loc.size(-1), name(),
              ": cov_factor must have a row, and cov_diag an element, for each element of loc, but "
              "their shapes are ",
              cov_factor.sizes(), ", ", cov_diag.sizes(), " and ", loc.sizes());
  set_shapes(batch_shape(), loc.size(-1));
}

// Wide, and afresh for each use, so that a kept distribution holds no stale autograd graph.
LowRankMultivariateNormal::Woodbury LowRankMultivariateNormal::woodbury() const {
  const at::Tensor root = wide(given(2)).sqrt();
  const at::Tensor scaled = wide(given(1)) / root.unsqueeze(-1);
  const at::Tensor capacitance =
      scaled.mT().matmul(scaled) + at::eye(scaled.size(-1), scaled.options());
  const at::Tensor lower = std::get<0>(at::linalg_cholesky_ex(capacitance));
  return {root, lower, at::linalg_solve_triangular(lower, scaled.mT(), /*upper=*/false)};
}

at::Tensor LowRankMultivariateNormal::mahalanobis(const at::Tensor& offset) const {
  const Woodbury parts = woodbury();
  const at::Tensor whitened = wide(offset) / parts.root;
  return whitened.square().sum(-1) - times_vector(parts.explained, whitened).square().sum(-1);
}

at::Tensor LowRankMultivariateNormal::half_log_determinant() const {
  const Woodbury parts = woodbury();
  return parts.root.log().sum(-1) + log_diagonal_sum(parts.lower);
}

at::Tensor LowRankMultivariateNormal::cholesky() const {
  const IgnoreJumps trusted;
  const at::Tensor w = wide(given(1));
  return std::get<0>(at::linalg_cholesky_ex(w.matmul(w.mT()) + wide(given(2)).diag_embed()));
}

at::Tensor LowRankMultivariateNormal::precision() const {
  const Woodbury parts = woodbury();
  const at::Tensor correction = parts.explained / parts.root.unsqueeze(-2);
  return parts.root.pow(-2).diag_embed() - correction.mT().matmul(correction);
}

at::Tensor LowRankMultivariateNormal::precision_diagonal() const {
  const Woodbury parts = woodbury();
  return (1 - parts.explained.square().sum(-2)) / parts.root.square();
}

}  // namespace aleator
