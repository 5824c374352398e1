// The inverse CDF of a count, as an operator, so that plates and compiled steps can follow it.
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator::internal {

// Defines the operator, unless it has been, and returns its name. A stored step may call it.
std::string define_count_quantile();

// Of a Binomial with chances up to 1/2; or without trials, of a Poisson with that rate. It works on
// the host, in time proportional to the standard deviation.
at::Tensor count_quantile(const at::Tensor& uniform, const at::Tensor& chance,
                          const std::optional<at::Tensor>& trials = {});

}  // namespace aleator::internal
