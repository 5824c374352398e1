// Arithmetic along time. A *sequence* is a tensor whose one logical dimension is the steps, and
// which keeps its other plates: plates (episode, time) over [] <-> plate (episode) over [T].
#pragma once

#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal {

// Without a plate of time, there is one step. A value that lacks the plate is the same at each.
at::Tensor to_sequence(const at::Tensor& t, const std::optional<Plate>& time);
at::Tensor from_sequence(const at::Tensor& sequence, const std::optional<Plate>& time);

// The sequence of a cost that has this plate, times the plate's weights.
at::Tensor step_costs(const at::Tensor& cost, const Plate& time);

// Weighs what each step adds to `sums_to_go` by the likelihood ratio of all the steps up to it:
// per-decision importance sampling (Precup, Sutton and Singh, 2000).
at::Tensor importance_weighted(const at::Tensor& sums, const at::Tensor& log_ratios,
                               const at::Tensor& carry = {});

}  // namespace aleator::internal
