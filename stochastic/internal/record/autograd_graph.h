// Questions about the graph that autograd has recorded.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <c10/util/FunctionRef.h>

#include <atomic>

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

// Set by a language's bindings, and called after each site with its value, if it was given one. A
// wrapper such as FSDP hooks its module's results to learn that the backward pass has reached it,
// and a site's gradient does not pass through those. Inside such a module, this returns a 0 with
// those hooks. Autograd runs later nodes first, so they run before anything that the site needs.
inline at::Tensor (*anchor_for_site)(const at::Tensor& value) = nullptr;
// Whether it ever has. Any backward pass may then free weights as it ends.
inline constinit std::atomic<bool> any_site_is_anchored = false;

// In any backward pass, shows `see` each dense gradient that one of those nodes gives a leaf,
// before the leaf takes it.
void watch_gradients(c10::ArrayRef<at::Tensor> tensors,
                     const std::function<void(const at::Tensor&)>& see);

// Makes those nodes give each leaf 0 unless the scalar `total` is finite, without reading it. False
// if some leaf is out of reach, inside a reentrant checkpoint.
bool withhold_gradients_unless_finite(const at::Tensor& total, c10::ArrayRef<at::Tensor> tensors);

// Whether one of those nodes takes a gradient of this dtype.
bool takes_gradient_in(at::ScalarType dtype, c10::ArrayRef<at::Tensor> tensors);

// As `torch::autograd::grad` with a new graph, which stays usable even if the pass frees weights.
std::vector<at::Tensor> gradients_with_graph(const std::vector<at::Tensor>& roots,
                                             const std::vector<at::Tensor>& leaves,
                                             const std::vector<at::Tensor>& seeds);

}  // namespace aleator::internal
