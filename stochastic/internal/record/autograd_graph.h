// Questions about the graph that autograd has recorded.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <c10/util/FunctionRef.h>

#include "aleator/dispatch/internal/compatibility.h"

namespace aleator::internal {

// Every node that a backward pass from these plain tensors would run.
absl::flat_hash_set<torch::autograd::Node*> nodes_behind(c10::ArrayRef<at::Tensor> tensors);

// Visits each such node once, in an order that follows from the graph alone.
void for_each_node(c10::ArrayRef<at::Tensor> tensors,
                   c10::function_ref<void(const NodePtr&)> visit);

// Whether some element of this plain vector has a first derivative by any leaf, beyond rounding. It
// takes a backward pass.
bool has_nonzero_derivative(const at::Tensor& t);

// Set by a language's bindings: whether the node takes any backward pass through it for the step's
// one and only, as that of DistributedDataParallel's static graph does.
inline bool (*expects_one_backward)(const NodePtr& node) = nullptr;
// Whether a backward pass from `root` to `leaf` alone would run such a node.
bool would_mislead_a_node(const at::Tensor& root, const at::Tensor& leaf);

// Calls `alarm` during any backward pass in which one of those nodes gives a leaf a gradient that
// is not finite, before the leaf takes it.
void watch_gradients(c10::ArrayRef<at::Tensor> tensors, const std::function<void()>& alarm);

}  // namespace aleator::internal
