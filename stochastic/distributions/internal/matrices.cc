#include "aleator/stochastic/distributions/internal/matrices.h"

#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_cholesky_ex.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "aleator/dispatch/internal/hidden_samples.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {
namespace {

at::Tensor inverse_of_lower(const at::Tensor& lower) {
  return at::linalg_solve_triangular(lower, at::eye(lower.size(-1), lower.options()),
                                     /*upper=*/false);
}

// The vectors' dimensions beyond the matrix's batch become the columns of one right-hand side.
template <class Product>
at::Tensor by_columns(const at::Tensor& matrix, const at::Tensor& vector, Product product) {
  // Autocast would round to half precision.
  const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
  const at::ScalarType dtype = c10::promoteTypes(matrix.scalar_type(), vector.scalar_type());
  const int64_t extra = vector.dim() - 1 - (matrix.dim() - 2);
  if (extra <= 0) return product(matrix.to(dtype), vector.to(dtype).unsqueeze(-1)).squeeze(-1);
  const at::Tensor columns = vector.to(dtype).flatten(0, extra - 1).movedim(0, -1);
  return product(matrix.to(dtype), columns)
      .movedim(-1, 0)
      .unflatten(0, vector.sizes().slice(0, extra));
}

}  // namespace

Argument matrix_argument(const at::Tensor& matrix, MatrixForm form) {
  constexpr std::array kNames = {"covariance_matrix", "precision_matrix", "scale_tril"};
  return {kNames.at(static_cast<size_t>(form)), matrix, kFinite, 2};
}

at::Tensor checked_cholesky(std::string_view family, const char* argument,
                            const at::Tensor& matrix) {
  validate(family, argument, "be symmetric", [&] {
    const at::Tensor roots = matrix.detach().diagonal(0, -2, -1).abs().sqrt();
    return (matrix.detach() - matrix.detach().mT()).abs() <=
           1e-4 * roots.unsqueeze(-1) * roots.unsqueeze(-2);
  });
  const auto [lower, failure] = at::linalg_cholesky_ex(matrix);
  validate(family, argument, "be positive definite", [&] { return failure == 0; });
  // Unchecked, a failure would leave a plausible matrix behind.
  return validating() ? lower : lower.masked_fill((failure != 0).unsqueeze(-1).unsqueeze(-1), kNan);
}

void validate_cholesky(std::string_view family, const char* argument, const at::Tensor& lower) {
  validate(family, argument, "be lower triangular", [&] { return lower.detach().triu(1) == 0; });
  validate(family, argument, "have a positive diagonal",
           [&] { return lower.diagonal(0, -2, -1) > 0; });
}

namespace {

// The identity, for each hidden sample whose matrix would not do.
at::Tensor usable_where_hidden(const at::Tensor& matrix, MatrixForm form) {
  const at::Tensor fixed = matrix.detach();
  const at::Tensor usable = form == MatrixForm::kScaleTril
                                ? fixed.diagonal(0, -2, -1).gt(0).all(-1)
                                : std::get<1>(at::linalg_cholesky_ex(fixed)).eq(0);
  // Any other sample keeps its matrix, and fails the usual checks.
  if (!always(HiddenSamples::excusing(usable))) return matrix;
  return replaced_unless(usable.unsqueeze(-1).unsqueeze(-1), matrix,
                         at::eye(matrix.size(-1), matrix.options()));
}

at::Tensor factor_of(std::string_view family, const at::Tensor& matrix, MatrixForm form) {
  const IgnoreJumps trusted;
  const char* argument = matrix_argument(matrix, form).name;
  if (form == MatrixForm::kCovariance) return checked_cholesky(family, argument, matrix);
  if (form == MatrixForm::kScaleTril) {
    validate_cholesky(family, argument, matrix);
    return matrix.tril();
  }
  // Reversing both axes gives the precision as U U^T with U upper, and then the factor is U^(-T).
  return inverse_of_lower(
      checked_cholesky(family, argument, matrix.flip({-2, -1})).flip({-2, -1}).mT());
}

}  // namespace

Derived cholesky_from(const char* family, const Derived& matrix, MatrixForm form) {
  const at::Tensor& given = matrix.first();
  TORCH_CHECK(given.size(-1) == given.size(-2) && given.size(-1) > 0, family, ": ",
              matrix_argument(given, form).name,
              " must be square and not empty, but has the shape ", given.sizes());
  const bool may_hide = validating() && !is_plain(given) && HiddenSamples::any();
  return matrix.then(factor_of(family, may_hide ? usable_where_hidden(given, form) : given, form),
                     [family, form](const at::Tensor& t) { return factor_of(family, t, form); });
}

at::Tensor inverse_from_cholesky(const at::Tensor& lower) {
  const at::Tensor inverse = inverse_of_lower(lower);
  return inverse.mT().matmul(inverse);
}

at::Tensor log_diagonal_sum(const at::Tensor& lower) {
  return lower.diagonal(0, -2, -1).log().sum(-1);
}

at::Tensor with_log_diagonal(const at::Tensor& lower) {
  return lower.tril(-1) + lower.diagonal(0, -2, -1).log().diag_embed();
}

at::Tensor with_exp_diagonal(const at::Tensor& latent) {
  return latent.tril(-1) + latent.diagonal(0, -2, -1).exp().diag_embed();
}

at::Tensor times_vector(const at::Tensor& matrix, const at::Tensor& vector) {
  return by_columns(matrix, vector,
                    [](const at::Tensor& a, const at::Tensor& b) { return a.matmul(b); });
}

at::Tensor solve_lower(const at::Tensor& lower, const at::Tensor& vector) {
  return by_columns(lower, vector, [](const at::Tensor& a, const at::Tensor& b) {
    return at::linalg_solve_triangular(a, b, /*upper=*/false);
  });
}

}  // namespace aleator::internal
