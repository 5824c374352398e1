// One operator call, as modes and wrapper types receive it.
//
//   Values arguments = map_tensors(call.arguments(), unwrap_mine);
//   return map_tensors(call.run(std::move(arguments)), wrap_mine);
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

// The arguments or the results of an operator, in the order of its schema.
using Values = std::vector<c10::IValue>;

// Refers to its operator and arguments without owning them: do not keep it past the handler.
class Call {
 public:
  Call(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

  const c10::OperatorHandle& op() const { return *op_; }
  const c10::FunctionSchema& schema() const { return *schema_; }
  // Without the overload: "aten::add".
  const std::string& name() const { return schema_->name(); }
  // Every argument of the schema, defaults included.
  c10::ArrayRef<c10::IValue> arguments() const { return arguments_; }
  // Whether the schema says that the operator writes to this argument.
  bool writes(size_t argument) const;

  // Dispatches the operator again. From a mode, the call goes on to the modes outside it; from a
  // wrapper type, to whichever wrappers are left in `arguments`.
  Values run(Values arguments) const;
  Values run() const { return run(arguments_.vec()); }

 private:
  const c10::OperatorHandle* op_;
  const c10::FunctionSchema* schema_;
  c10::ArrayRef<c10::IValue> arguments_;
};

// Visits every defined tensor in order, those in `Tensor[]` and `Tensor?[]` too.
void for_each_tensor(c10::ArrayRef<c10::IValue> values,
                     c10::function_ref<void(const at::Tensor&)> visit);

// A copy of `values` with every defined tensor replaced, in the order of `for_each_tensor`.
Values map_tensors(c10::ArrayRef<c10::IValue> values,
                   c10::function_ref<at::Tensor(const at::Tensor&)> replace);

}  // namespace aleator
