// Operator calls, as modes and wrapper types receive them.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <c10/util/FunctionRef.h>

#include <string>
#include <vector>

namespace c10 {
class OperatorHandle;
}

namespace aleator {

class Mode;
namespace internal {
class ModesVisible;
class PartWatch;
template <class... Arguments>
class FastEntry;
}  // namespace internal

// The arguments or the results of an operator, in the order of its schema.
using Values = std::vector<c10::IValue>;

// What a call in a trace is. The last two are set aside for the functions of a `Graph`, and nothing
// in dispatch/ gives them a meaning.
enum class CallKind : uint8_t {
  // One of torch's operators.
  kOperator,
  // One of Aleator's own functions, such as `wrap`.
  kFunction,
  // A draw of a graph.
  kDraw,
  // A cost of a graph.
  kCost
};

// One call of an operator. It refers to its operator and arguments without owning them, so do not
// keep it past the handler.
//
//   Values arguments = map_tensors(call.arguments(), unwrap_mine);
//   return map_tensors(call.run(std::move(arguments)), wrap_mine);
class Call {
 public:
  // Describes a call of `op` on `arguments`, both of which must outlive it.
  Call(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

  // Returns the operator.
  const c10::OperatorHandle& op() const { return *op_; }
  // Returns the operator's schema.
  const c10::FunctionSchema& schema() const { return *schema_; }
  // Returns the operator's name without its overload, as in "aten::add".
  const std::string& name() const { return schema_->name(); }
  // Returns every argument of the schema, defaults included.
  c10::ArrayRef<c10::IValue> arguments() const { return arguments_; }
  // Returns whether the schema says that the operator writes to the argument at this position.
  // Throws if there is none.
  bool writes(size_t argument) const;

  // Dispatches the operator again, on `arguments`, and returns its results. From a mode, the call
  // goes on to the modes outside it; from a wrapper type, to whichever wrappers are left in
  // `arguments`. Throws unless there is one argument for each in the schema.
  Values run(Values arguments) const;

  // Dispatches the operator again, on the same arguments.
  Values run() const;

  // Returns whether other calls do this one's work: torch defines the operator by others, as it
  // does `linear`, or an argument is a wrapper. It is false for one of those parts.
  bool is_composite() const;
  // Does what `run` does, and if the call is composite, shows its parts to the mode that is
  // handling it. They are the calls that reach torch's kernels: beneath autograd and autocast, on
  // plain tensors that hold all the samples. Other modes still see the whole call.
  //
  //   if (call.is_composite()) return call.decompose();  // `linear` comes back as `t` and `addmm`
  //
  // Throws unless a mode is handling the call.
  Values decompose() const;
  // Does the same, but shows the parts to `mode`.
  Values decompose(Mode& mode) const;

 private:
  friend class internal::ModesVisible;
  friend class internal::PartWatch;
  template <class... Arguments>
  friend class internal::FastEntry;

  const c10::OperatorHandle* op_;
  const c10::FunctionSchema* schema_;
  c10::ArrayRef<c10::IValue> arguments_;
  Mode* mode_ = nullptr;
  // For a part, the dispatch keys that it has yet to pass.
  c10::DispatchKeySet keys_;
  // If it is set, it dispatches the call again from arguments that were never boxed.
  c10::function_ref<at::Tensor()> run_unboxed_;
};

// Calls `visit` on every defined tensor among `values`, in order, those inside lists too.
void for_each_tensor(c10::ArrayRef<c10::IValue> values,
                     c10::function_ref<void(const at::Tensor&)> visit);

// Returns a copy of `values` in which each defined tensor is what `replace` makes of it, in the
// order of `for_each_tensor`.
Values map_tensors(c10::ArrayRef<c10::IValue> values,
                   c10::function_ref<at::Tensor(const at::Tensor&)> replace);

}  // namespace aleator
