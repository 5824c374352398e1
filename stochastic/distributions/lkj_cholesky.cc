#include "aleator/stochastic/distributions/lkj_cholesky.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include "aleator/stochastic/distributions/internal/matrices.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"
#include "aleator/stochastic/distributions/matrix_transforms.h"

namespace aleator {

using namespace internal;

LKJCholesky::LKJCholesky(int64_t dim, const Parameter& concentration)
    : LatentFamily({this, "LKJCholesky"}, {{"concentration", concentration, kPositive}}, kFinite) {
  TORCH_CHECK(dim >= 2, "LKJCholesky: dim must be at least 2, but is ", dim);
  set_shapes(batch_shape(), {dim, dim});
}

std::shared_ptr<const Transform> LKJCholesky::bijection() const {
  return composed_of({CorrCholeskyTransform()});
}

at::Tensor LKJCholesky::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor lower = wide(checked(value));
  if (validate_args()) validate_cholesky(name(), "value", lower);
  require("value", "have rows of length 1", [&] {
    return (lower.square().sum(-1) - 1).abs() <
           16 * std::max(epsilon_of(dtype()), epsilon_of(at::kFloat));
  });
  return result_for(value, log_prob_at(with_log_diagonal(lower)));
}

// Each element below the diagonal is a partial correlation, 2 Beta(b, b) - 1, times what is left of
// its row's length. The latent has the diagonal as logarithms.
at::Tensor LKJCholesky::draw_latent(at::IntArrayRef sample_shape,
                                    const OptionalGenerator& generator) const {
  const at::Tensor eta = wide(given(0)).unsqueeze(-1).unsqueeze(-1);
  const at::Tensor columns = at::arange(dim(), eta.options());
  const at::Tensor b =
      spread(eta + (dim() - 2 - columns).clamp_min(0) / 2, draw_shape(sample_shape));
  const at::Tensor first = log_gamma_draw(b, generator);
  const at::Tensor logit = first - log_gamma_draw(b, generator);
  const at::Tensor log_kept =
      (kLog2 + (at::log_sigmoid(logit) + at::log_sigmoid(-logit)) / 2).tril(-1);
  const at::Tensor log_left = at::constant_pad_nd(log_kept.cumsum(-1), {1, -1});
  return ((logit / 2).tanh() * log_left.exp()).tril(-1) + log_left.diagonal(0, -2, -1).diag_embed();
}

at::Tensor LKJCholesky::value_at(const at::Tensor& latent) const {
  return rounded(latent).tril(-1) +
         moved_into(rounded(latent.diagonal(0, -2, -1).exp()), kPositive).diag_embed();
}

at::Tensor LKJCholesky::log_prob_at(const at::Tensor& latent) const {
  const at::Tensor eta = wide(given(0)).unsqueeze(-1);
  const at::Tensor rows = at::arange(1, dim(), eta.options());
  const at::Tensor after = dim() - 1 - rows;
  const at::Tensor log_normalisers =
      rows * (kLogPi / 2) + (eta + after / 2).lgamma() - (eta + (dim() - 1) / 2.0).lgamma();
  return ((after + 2 * eta - 2) * latent.diagonal(0, -2, -1).slice(-1, 1) - log_normalisers)
      .sum(-1);
}

}  // namespace aleator
