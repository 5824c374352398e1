// Names a stretch of code in traces.
#pragma once

#include <c10/util/intrusive_ptr.h>

#include <string>

namespace aleator {
namespace internal {

// One entry into a scope.
struct ScopeNode : c10::intrusive_ptr_target {
  ScopeNode(std::string own_name, c10::intrusive_ptr<ScopeNode> enclosing)
      : name(std::move(own_name)), outer(std::move(enclosing)) {}

  std::string name;
  c10::intrusive_ptr<ScopeNode> outer;
  // Read and written only on its own thread.
  bool open = true;
};

// Null outside any.
const c10::intrusive_ptr<ScopeNode>& innermost_named_scope();

}  // namespace internal

// Names the calls on this thread for as long as it lives. Scopes nest, and change nothing but what
// a trace records.
//
//   NamedScope scope("encoder");
class [[nodiscard]] NamedScope {
 public:
  // Opens a scope with this `name`.
  explicit NamedScope(std::string name);
  ~NamedScope();
  NamedScope(const NamedScope&) = delete;
  NamedScope& operator=(const NamedScope&) = delete;

 private:
  c10::intrusive_ptr<internal::ScopeNode> node_;
};

}  // namespace aleator
