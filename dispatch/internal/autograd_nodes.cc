#include "aleator/dispatch/internal/autograd_nodes.h"

namespace aleator::internal {

absl::flat_hash_set<torch::autograd::Node*> visit_nodes(
    c10::ArrayRef<NodePtr> roots, c10::function_ref<void(const NodePtr&)> visit, uint64_t since) {
  absl::flat_hash_set<torch::autograd::Node*> found;
  std::vector<torch::autograd::Node*> pending;
  const auto reach = [&](const NodePtr& node) {
    if (!node || !found.insert(node.get()).second) return;
    if (node->sequence_nr() >= since) pending.push_back(node.get());
    visit(node);
  };
  for (const NodePtr& root : roots) reach(root);
  while (!pending.empty()) {
    const torch::autograd::Node* node = pending.back();
    pending.pop_back();
    for (const torch::autograd::Edge& edge : node->next_edges()) reach(edge.function);
  }
  return found;
}

}  // namespace aleator::internal
