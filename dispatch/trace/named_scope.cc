#include "aleator/dispatch/trace/named_scope.h"

namespace aleator {
namespace {

thread_local c10::intrusive_ptr<internal::ScopeNode> innermost_node;

}  // namespace

const c10::intrusive_ptr<internal::ScopeNode>& internal::innermost_named_scope() {
  return innermost_node;
}

NamedScope::NamedScope(std::string name)
    : node_(c10::make_intrusive<internal::ScopeNode>(std::move(name), innermost_node)) {
  innermost_node = node_;
}

NamedScope::~NamedScope() {
  // Scopes on the heap can end out of order.
  node_->open = false;
  while (innermost_node && !innermost_node->open) {
    innermost_node = c10::intrusive_ptr(innermost_node->outer);
  }
}

}  // namespace aleator
