#include "aleator/dispatch/trace/forward_notes.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/variable.h>

#include <atomic>

#include "aleator/dispatch/internal/autograd_nodes.h"
#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal {
namespace {

// A hook that does nothing is the one way to keep a thing with a node.
struct NodeNote final : torch::autograd::FunctionPreHook {
  NodeNote(uint64_t from, std::shared_ptr<const void> what) : owner(from), note(std::move(what)) {}
  torch::autograd::variable_list operator()(const torch::autograd::variable_list& given) override {
    return given;
  }

  uint64_t owner;
  std::shared_ptr<const void> note;
};

NodeNote* note_on(const torch::autograd::Node& node, uint64_t owner) {
  for (const auto& hook : node.pre_hooks()) {
    auto* note = dynamic_cast<NodeNote*>(hook.get());
    if (note != nullptr && note->owner == owner) return note;
  }
  return nullptr;
}

}  // namespace

uint64_t new_note_owner() {
  constinit static std::atomic<uint64_t> owners = 0;
  return owners++;
}

uint64_t next_node_number() { return at::sequence_number::peek(); }

void leave_note(uint64_t owner, uint64_t since, const Values& results,
                const std::shared_ptr<const void>& note) {
  c10::SmallVector<NodePtr, 2> roots;
  for_each_tensor(results, [&](const at::Tensor& result) {
    // Not `grad_fn()`, which may make a node for a view, or throw.
    if (const auto* meta = torch::autograd::impl::get_autograd_meta(innermost(result)))
      roots.push_back(meta->grad_fn_);
  });
  const auto leave = [&, end = next_node_number()](const NodePtr& node) {
    if (node->sequence_nr() < since || node->sequence_nr() >= end) return;
    if (NodeNote* known = note_on(*node, owner)) {
      known->note = note;
    } else {
      node->add_pre_hook(std::make_unique<NodeNote>(owner, note));
    }
  };
  visit_nodes(roots, leave, since);
}

std::shared_ptr<const void> find_note(uint64_t owner) {
  const NodePtr node = torch::autograd::get_current_node();
  const NodeNote* found = node ? note_on(*node, owner) : nullptr;
  return found != nullptr ? found->note : nullptr;
}

}  // namespace aleator::internal
