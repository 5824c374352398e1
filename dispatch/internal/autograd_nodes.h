// Walks the graph that autograd has recorded.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <c10/util/FunctionRef.h>

#include "aleator/dispatch/internal/compatibility.h"

namespace aleator::internal {

// Visits each node behind the roots once, in an order that follows from the graph alone, and
// returns them all. It visits a node whose sequence number is below `since`, but goes no further.
absl::flat_hash_set<torch::autograd::Node*> visit_nodes(
    c10::ArrayRef<NodePtr> roots, c10::function_ref<void(const NodePtr&)> visit,
    uint64_t since = 0);

// Whether it is a leaf's, which adds up that leaf's gradient.
inline bool is_sink(const torch::autograd::Node& node) { return node.num_outputs() == 0; }

}  // namespace aleator::internal
