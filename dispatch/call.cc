#include "aleator/dispatch/call.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>

#include "aleator/dispatch/internal/transforms.h"

namespace aleator {
namespace {

bool holds_tensor(const c10::IValue& value) {
  return value.isTensor() ||
         (value.isList() && std::ranges::any_of(value.toListRef(), holds_tensor));
}

}  // namespace

Call::Call(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments)
    : op_(&op), schema_(&op.schema()), arguments_(arguments) {}

bool Call::writes(size_t argument) const {
  TORCH_CHECK_INDEX(argument < schema_->arguments().size(), "Call::writes: argument is ", argument,
                    ", but ", name(), " has only ", schema_->arguments().size(),
                    "; count them from 0");
  const c10::AliasInfo* alias = schema_->arguments()[argument].alias_info();
  return alias != nullptr && alias->isWrite();
}

Values Call::run(Values arguments) const {
  TORCH_CHECK(arguments.size() == arguments_.size(), name(), ": run() was given ", arguments.size(),
              " arguments; pass all ", arguments_.size(), " of the schema, defaults included");
  op_->callBoxed(&arguments);
  return arguments;
}

Values Call::run() const {
  Values stack;
  if (run_unboxed_) {
    stack.emplace_back(run_unboxed_());
    return stack;
  }
  stack = arguments_.vec();
  keys_.empty() ? op_->callBoxed(&stack) : op_->redispatchBoxed(keys_, &stack);
  return stack;
}

bool Call::is_composite() const {
  if (!keys_.empty()) return false;
  bool is_wrapped = false;
  for_each_tensor(arguments_, [&](const at::Tensor& t) {
    is_wrapped |= t.key_set().has(internal::kKey) || internal::belongs_to_transform(t);
  });
  return is_wrapped || op_->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
}

void for_each_tensor(c10::ArrayRef<c10::IValue> values,
                     c10::function_ref<void(const at::Tensor&)> visit) {
  for (const c10::IValue& value : values) {
    if (value.isTensor()) {
      if (value.toTensor().defined()) visit(value.toTensor());
    } else if (value.isList()) {
      for_each_tensor(value.toListRef(), visit);
    }
  }
}

Values map_tensors(c10::ArrayRef<c10::IValue> values,
                   c10::function_ref<at::Tensor(const at::Tensor&)> replace) {
  Values mapped;
  mapped.reserve(values.size());
  for (const c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) {
      mapped.emplace_back(replace(value.toTensor()));
    } else if (value.isList() && holds_tensor(value)) {
      c10::impl::GenericList list(value.toList().elementType());
      for (c10::IValue& element : map_tensors(value.toListRef(), replace)) {
        list.push_back(std::move(element));
      }
      mapped.emplace_back(std::move(list));
    } else {
      mapped.push_back(value);
    }
  }
  return mapped;
}

}  // namespace aleator
