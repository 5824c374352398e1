// One call, as a `Trace` recorded it. It stays valid after the trace has gone.
#pragma once

#include <chrono>
#include <deque>
#include <memory_resource>

#include "aleator/dispatch/description.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/step.h"
#include "aleator/dispatch/trace/named_scope.h"

namespace aleator {
namespace internal {
struct CallStyle;
struct Signature;
class Recorder;
}  // namespace internal

struct TracedTensor {
  // The same number wherever the trace meets this tensor.
  int64_t id = 0;
  // The index of the last earlier call that wrote to its memory, through any alias.
  std::optional<int64_t> writer;
  // Of one sample, if it has plates.
  std::vector<int64_t> shape;
  at::ScalarType dtype = at::kFloat;
  at::Device device = at::kCPU;
  bool requires_grad = false;
  // The names of its wrapper types, outermost first.
  std::vector<std::string> wrappers;
  // What they say about it. A tracked tensor has "plates" and "tags".
  std::vector<Property> properties;
  // With `keep_tensors`, a detached copy of what it held then, without its wrappers.
  at::Tensor value;

  // Empty if it has no such property.
  std::vector<std::string> property(std::string_view name) const;
};

struct TracedArgument {
  std::string name;
  // As in a listing: "2.5", "float32", "[None, %3]".
  std::string text;
  // None if it holds tensors.
  c10::IValue value;
  std::vector<TracedTensor> tensors;
  // Whether it equals the schema's default.
  bool is_default = false;
};

class TracedCall {
 public:
  TracedCall();
  TracedCall(const TracedCall& other);
  TracedCall(TracedCall&& other) noexcept;
  TracedCall& operator=(const TracedCall& other);
  TracedCall& operator=(TracedCall&& other) noexcept;
  ~TracedCall();

  // "aten::add" and "Tensor"; or one of Aleator's functions, as "aleator::wrap". The text lives
  // as long as this call, or a copy of it.
  std::string_view name;
  std::string_view overload;
  // Counts from 0 in the order that calls returned, those that were not kept included.
  int64_t index = 0;
  // From the start of the trace. On a GPU, the duration is only that of the launch.
  std::chrono::nanoseconds start{};
  std::chrono::nanoseconds duration{};
  // 0 for the thread that made the trace, then in the order that others joined it.
  int32_t thread = 0;
  CallKind kind = CallKind::kOperator;
  bool in_backward = false;
  // Whether it threw.
  bool failed = false;

  // As they were before the call.
  std::vector<TracedArgument> arguments() const;
  std::vector<TracedArgument> results() const;
  // The tensors among them.
  std::vector<TracedTensor> inputs() const;
  std::vector<TracedTensor> outputs() const;
  // The named scopes around it, outermost first. In a backward pass, the last is autograd's node.
  std::vector<std::string> scopes() const;

  // For views: to tell one entry into a scope from the next; and null for a call that is not
  // marked.
  const internal::ScopeNode* scope_node() const { return scope_.get(); }
  const internal::CallStyle* style() const;

 private:
  friend class internal::Recorder;

  struct Entry {
    int64_t id;
    int64_t writer;
    c10::intrusive_ptr<Description> description;
  };

  std::vector<TracedTensor> tensors(const internal::Signature* signature, size_t first) const;

  c10::intrusive_ptr<internal::Signature> arguments_;
  c10::intrusive_ptr<internal::Signature> results_;
  c10::intrusive_ptr<internal::ScopeNode> scope_;
  // For the arguments' tensors, then the results'.
  c10::SmallVector<Entry, 4> entries_;
  std::shared_ptr<std::vector<at::Tensor>> kept_;
};

using TracedCalls = std::pmr::deque<TracedCall>;

// One line of a listing.
std::ostream& operator<<(std::ostream& out, const TracedCall& call);
// "%3: float32[2] {tags: z}".
std::ostream& operator<<(std::ostream& out, const TracedTensor& tensor);

}  // namespace aleator
