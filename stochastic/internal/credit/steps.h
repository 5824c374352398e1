// Arithmetic along time. A *sequence* is a tensor whose one logical dimension is the steps, and
// which keeps its other plates: plates (episode, time) over [] <-> plate (episode) over [T].
#pragma once

#include "aleator/wrapper/tracked/internal/tensor/plate_set.h"

namespace aleator::internal {

// Without a plate of time, there is one step. A value that lacks the plate is the same at each.
at::Tensor to_sequence(const at::Tensor& t, const std::optional<Plate>& time);
at::Tensor from_sequence(const at::Tensor& sequence, const std::optional<Plate>& time);

// The sequence of a cost that has this plate, times the plate's weights.
at::Tensor step_costs(const at::Tensor& cost, const Plate& time);

// sum[t] = terms[t] + carry[t] * sum[t + 1], with no gradient. Without `carry`, it is 1. The steps
// of a plain tensor are its last dimension.
at::Tensor sums_to_go(const at::Tensor& terms, const at::Tensor& carry = {});

// Weighs what each step adds to such sums by the likelihood ratio of all the steps up to it:
// per-decision importance sampling (Precup, Sutton and Singh, 2000).
at::Tensor importance_weighted(const at::Tensor& sums, const at::Tensor& log_ratios,
                               const at::Tensor& carry = {});

// `t` where `mask` holds, and 0 elsewhere. With no mask, `t`.
at::Tensor masked(const at::Tensor& t, const at::Tensor& mask);

}  // namespace aleator::internal
