// What a `Trace` records of each call.
#pragma once

#include <chrono>
#include <deque>
#include <memory_resource>

#include "aleator/dispatch/description.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/trace/named_scope.h"
#include "aleator/dispatch/trace/source_line.h"

namespace aleator {

// A tensor, as it was at one call.
struct TracedTensor {
  // The same number wherever the trace meets this tensor, which gives the data flow.
  int64_t id = 0;
  // The index of the last earlier call that wrote to its memory, through any alias.
  std::optional<int64_t> writer;
  // The shape; that of one sample, if the tensor has plates.
  std::vector<int64_t> shape;
  // The dtype.
  at::ScalarType dtype = at::kFloat;
  // The device.
  at::Device device = at::kCPU;
  // Whether the tensor required grad.
  bool requires_grad = false;
  // The names of its wrapper types, outermost first.
  std::vector<std::string> wrappers;
  // What its wrappers say about it, through `Wrapper::describe`. A tracked tensor has "plates" and
  // "tags". A module's tensor, or a view of one, has its name as "parameter" or "buffer".
  std::vector<Property> properties;
  // With `keep_tensors`, a detached copy of what it held then, without its wrappers.
  at::Tensor value;

  // Returns the values of the property `name`, or none if the tensor has no such property.
  std::vector<std::string> property(std::string_view name) const;
};

// One argument or result of a call.
struct TracedArgument {
  // Its name in the schema, which a result may lack.
  std::string name;
  // Its text in a listing, such as `2.5`, `float32` or `[None, %3]`.
  std::string text;
  // Its value; None if it holds tensors.
  c10::IValue value;
  // The tensors that it holds.
  std::vector<TracedTensor> tensors;
  // Whether it equals the schema's default.
  bool is_default = false;
};

namespace internal {

struct CallStyle;
class Recorder;

// The part of a call's arguments, or of its results, that a loop repeats: everything but which
// tensors they are. Calls share signatures, which is what keeps a trace small.
struct Signature : c10::intrusive_ptr_target {
  struct Slot {
    std::string name;
    // With an undefined tensor in place of each tensor.
    c10::IValue skeleton;
    c10::TypeKind kind;
    bool is_default;
  };

  std::string name;
  std::string overload;
  const CallStyle* style = nullptr;
  std::vector<Slot> slots;
  // Only the fields that do not tell one tensor from another.
  std::vector<TracedTensor> tensors;
  std::vector<int64_t> key;
  bool may_write = false;
};

}  // namespace internal

// One call, as a `Trace` recorded it. A copy stays valid after the trace has gone.
class TracedCall {
 public:
  // The operator, as in "aten::add", or one of Aleator's functions, as in "aleator::wrap". The text
  // lives as long as this call, or a copy of it.
  std::string_view name;
  // The operator's overload, as in "Tensor". It may be empty.
  std::string_view overload;
  // Counts from 0 in the order that calls returned, those that were not kept included.
  int64_t index = 0;
  // When the call began, from the start of the trace.
  std::chrono::nanoseconds start{};
  // How long the call took. On a GPU, that is only the launch.
  std::chrono::nanoseconds duration{};
  // 0 for the thread that made the trace, then in the order that others joined it.
  int32_t thread = 0;
  // Whether it is an operator, one of Aleator's functions, a draw or a cost.
  CallKind kind = CallKind::kOperator;
  // Whether a backward pass made it.
  bool in_backward = false;
  // Whether it threw.
  bool failed = false;
  // The module that it was made in, as in "encoder.0", or "": see `module_of`. In a backward pass,
  // that of its forward call.
  std::string_view module;
  // The user's line that made it, if the trace keeps `lines`.
  SourceLine line;
  // For a call of a backward pass, the call that it differentiates, even if the trace did not keep
  // that. It is null if the trace did not see that call, and for a custom Function or a leaf.
  std::shared_ptr<const TracedCall> forward;

  // The work for all its samples, as a `FlopCounter` counts it.
  int64_t flops = 0;
  // The size of its arguments and results, as `bytes_moved` gives it. One of Aleator's functions
  // has the sum over its operators.
  int64_t bytes = 0;
  // The most CPU memory that tensors held during the call, of all that its thread had allocated
  // since it joined the trace.
  int64_t peak_bytes = 0;

  // Returns the arguments, as they were before the call.
  std::vector<TracedArgument> arguments() const;
  // Returns the results.
  std::vector<TracedArgument> results() const;
  // Returns the tensors among the arguments.
  std::vector<TracedTensor> inputs() const;
  // Returns the tensors among the results.
  std::vector<TracedTensor> outputs() const;
  // Returns the names of the parameters among the arguments, as in "encoder.0.weight".
  std::vector<std::string> parameters() const;
  // Returns the named scopes around the call, outermost first. In a backward pass, the last is
  // autograd's node.
  std::vector<std::string> scopes() const;

  // For the views of a trace: the innermost scope, which tells one entry into a scope from the
  // next.
  const internal::ScopeNode* scope_node() const { return scope_.get(); }
  // For the views of a trace: how to make the call stand out, or null.
  const internal::CallStyle* style() const { return arguments_ ? arguments_->style : nullptr; }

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

// The calls of a trace.
using TracedCalls = std::pmr::deque<TracedCall>;

// Prints `call` as one line of a listing.
std::ostream& operator<<(std::ostream& out, const TracedCall& call);
// Prints `tensor` as a listing does, as in `%3: float32[2] {tags: z}`.
std::ostream& operator<<(std::ostream& out, const TracedTensor& tensor);

}  // namespace aleator
