// The logarithms of large factorials cancel even in float64: by 1e15, nothing of a probability is
// left. The saddle-point form (Loader, 2000) has no terms that cancel.
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal {

// Up to this count, the usual formulas are right to about 1e-8.
inline constexpr double kModerateCount = 1e7;

// Each takes the `usual` formula's result, and replaces it where the count is large. All are in
// float64.
at::Tensor poisson_if_large(const at::Tensor& usual, const at::Tensor& k, const at::Tensor& rate);
// The counts and the probabilities of the classes lie along the last dimension.
at::Tensor multinomial_if_large(const at::Tensor& usual, const at::Tensor& counts,
                                const at::Tensor& p);
at::Tensor binomial_if_large(const at::Tensor& usual, const at::Tensor& successes,
                             const at::Tensor& failures, const at::Tensor& p, const at::Tensor& q);
// False only if it is known that no count is large.
bool may_be_large(const at::Tensor& counts);

}  // namespace aleator::internal
