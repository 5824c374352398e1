// Covariance matrices and their Cholesky factors, for the families that have them.
#pragma once

#include "aleator/stochastic/distributions/internal/family.h"

namespace aleator::internal {

enum class MatrixForm : uint8_t { kCovariance, kPrecision, kScaleTril };

Argument matrix_argument(const at::Tensor& matrix, MatrixForm form);
// The lower Cholesky factor of the covariance, after the checks. `family` is for errors.
// The result keeps `family`, which must be a literal.
Derived cholesky_from(const char* family, const Derived& matrix, MatrixForm form);
at::Tensor checked_cholesky(std::string_view family, const char* argument,
                            const at::Tensor& matrix);
void validate_cholesky(std::string_view family, const char* argument, const at::Tensor& lower);

at::Tensor inverse_from_cholesky(const at::Tensor& lower);
at::Tensor log_diagonal_sum(const at::Tensor& lower);
// Between a factor, and the same with its diagonal as logarithms.
at::Tensor with_log_diagonal(const at::Tensor& lower);
at::Tensor with_exp_diagonal(const at::Tensor& latent);

// matrix * vector and lower^(-1) * vector, broadcast. Many vectors never copy their one matrix.
at::Tensor times_vector(const at::Tensor& matrix, const at::Tensor& vector);
at::Tensor solve_lower(const at::Tensor& lower, const at::Tensor& vector);

}  // namespace aleator::internal
