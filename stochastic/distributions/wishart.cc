#include "aleator/stochastic/distributions/wishart.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/linalg_cholesky_ex.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"
#include "aleator/stochastic/distributions/matrix_transforms.h"

namespace aleator {

using namespace internal;

Wishart::Wishart(const Parameter& df, const at::Tensor& matrix, MatrixForm form)
    : LatentFamily({this, "Wishart"},
                   {{"df", df, kPositive, 0, /*counts=*/true}, matrix_argument(matrix, form)},
                   kFinite) {
  replace(1, cholesky_from("Wishart", derived(1), form));
  set_shapes(batch_shape(), {matrix.size(-1), matrix.size(-1)});
  require("df", "be greater than the size of the matrix less 1",
          [&] { return given(0) > size() - 1; });
}

at::Tensor Wishart::covariance_matrix() const {
  return per_element(given(1).matmul(given(1).mT()));
}

at::Tensor Wishart::precision_matrix() const {
  return per_element(inverse_from_cholesky(given(1)));
}

at::Tensor Wishart::halves() const {
  const at::Tensor df = wide(given(0));
  return (df.unsqueeze(-1) - at::arange(size(), df.options())) / 2;
}

at::Tensor Wishart::mean_log_determinant() const {
  return halves().digamma().sum(-1) + size() * kLog2 + 2 * log_diagonal_sum(wide(given(1)));
}

at::Tensor Wishart::log_normaliser() const {
  return wide(given(0)) * (log_diagonal_sum(wide(given(1))) + size() * kLog2 / 2) +
         halves().lgamma().sum(-1) + size() * (size() - 1) * kLogPi / 4;
}

std::shared_ptr<const Transform> Wishart::bijection() const { return onto_positive_definite(); }

at::Tensor Wishart::log_prob(const at::Tensor& value) const {
  const NoValidation if_asked(!validate_args());
  const at::Tensor lower = checked_cholesky(name(), "value", wide(checked(value)));
  return result_for(value, log_prob_at(with_log_diagonal(lower)));
}

at::Tensor Wishart::mean() const {
  return per_element(given(0).unsqueeze(-1).unsqueeze(-1) * given(1).matmul(given(1).mT()));
}

at::Tensor Wishart::variance() const {
  const at::Tensor covariance = given(1).matmul(given(1).mT());
  const at::Tensor diagonal = covariance.diagonal(0, -2, -1);
  return per_element(given(0).unsqueeze(-1).unsqueeze(-1) *
                     (covariance.square() + diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)));
}

at::Tensor Wishart::mode() const {
  const at::Tensor excess = given(0).unsqueeze(-1).unsqueeze(-1) - (size() + 1);
  return per_element(at::where(excess > 0, excess * given(1).matmul(given(1).mT()), kNan));
}

at::Tensor Wishart::entropy() const {
  const at::Tensor df = wide(given(0));
  return per_batch(log_normaliser() - (df - (size() + 1)) / 2 * mean_log_determinant() +
                   df * (size() / 2.0));
}

// Bartlett's decomposition. The latent is the draw's Cholesky factor, with its diagonal as
// logarithms.
at::Tensor Wishart::draw_latent(at::IntArrayRef sample_shape,
                                const OptionalGenerator& generator) const {
  const c10::DimVector shape = draw_shape(sample_shape);
  const at::Tensor log_roots =
      (log_gamma_draw(spread(halves(), at::IntArrayRef(shape).slice(0, shape.size() - 1)),
                      generator) +
       kLog2) /
      2;
  const at::Tensor scale = wide(given(1));
  const at::Tensor lower =
      scale.matmul(wide(normal(shape, generator)).tril(-1) + log_roots.exp().diag_embed());
  return lower.tril(-1) + (log_roots + scale.diagonal(0, -2, -1).log()).diag_embed();
}

// Where rounding leaves it not positive definite, the diagonal is raised by enough to mend that.
at::Tensor Wishart::value_at(const at::Tensor& latent) const {
  const at::Tensor lower = with_exp_diagonal(latent);
  const at::Tensor product = lower.matmul(lower.mT());
  const at::Tensor below = rounded(product).tril(-1);
  const auto with_diagonal_times = [&](double factor) {
    return below + below.mT() +
           moved_into(rounded(product.diagonal(0, -2, -1) * factor), kPositive).diag_embed();
  };
  const at::Tensor usual = with_diagonal_times(1);
  const at::Tensor failure = std::get<1>(at::linalg_cholesky_ex(wide(usual.detach())));
  return at::where((failure == 0).unsqueeze(-1).unsqueeze(-1), usual,
                   with_diagonal_times(1 + 2 * epsilon_of(dtype()) * (size() + 1)));
}

at::Tensor Wishart::log_prob_at(const at::Tensor& latent) const {
  const at::Tensor whitened =
      at::linalg_solve_triangular(wide(given(1)), with_exp_diagonal(latent), /*upper=*/false);
  return (wide(given(0)) - (size() + 1)) * latent.diagonal(0, -2, -1).sum(-1) -
         whitened.square().sum({-2, -1}) / 2 - log_normaliser();
}

}  // namespace aleator
