#include "aleator/dispatch/program/internal/code.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <bit>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/text.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator::internal {

std::vector<bool> Code::written() const {
  std::vector<bool> marks(slots.size());
  for (const Instruction& instruction : instructions) {
    for (const int64_t memory : instruction.writes) marks[memory] = true;
  }
  return marks;
}

std::vector<bool> Code::escaping() const {
  std::vector<bool> marks(slots.size());
  for (const int64_t output : outputs) marks[slots[output].memory] = true;
  return marks;
}

c10::IValue value_of(const Operand& operand, const c10::TypePtr& type,
                     c10::function_ref<at::Tensor(int64_t)> tensor_in) {
  if (operand.is_slot()) return tensor_in(operand.slot);
  if (!operand.items.empty()) {
    const c10::TypePtr item_type = without_optional(type)->containedType(0);
    c10::impl::GenericList list(item_type);
    for (const Operand& item : operand.items) list.push_back(value_of(item, item_type, tensor_in));
    return list;
  }
  if (operand.literal.isScalar() && is_tensor_type(*type)) {
    const ModesVisible no_modes(nullptr);
    return at::native::wrapped_scalar_tensor(operand.literal.toScalar());
  }
  return type->kind() == c10::TypeKind::TensorType ? at::Tensor() : operand.literal;
}

bool can_be_literal(const c10::IValue& value) {
  return value.isNone() || value.isScalar() || value.isString() || value.isDevice() ||
         value.isList();
}

bool is_pinned(const Call& call) {
  const OperatorTraits traits = traits_of(call.op());
  return aten_name(call).empty() || traits.random || !traits.returns_only_tensors ||
         !shape_deciders(call).empty() ||
         // With no result and no target, it can only be a check.
         (call.schema().returns().empty() && !call.schema().is_mutable());
}

bool may_throw(const Code& code, const Instruction& call) {
  const OperatorTraits traits = traits_of(find_operator("compile", call.op));
  bool divides_integers = traits.divides;
  for_each_slot(call.results, [&](int64_t slot) {
    divides_integers &= c10::isIntegralType(code.slots[slot].dtype, /*includeBool=*/true);
  });
  return divides_integers ||
         !(traits.pointwise || traits.views || traits.is_factory || traits.takes_any_values);
}

bool same_literal(const c10::IValue& a, const c10::IValue& b) {
  const auto same_bits = [](double x, double y) {
    return std::bit_cast<uint64_t>(x) == std::bit_cast<uint64_t>(y);
  };
  if (a.tagKind() != b.tagKind()) return false;
  if (a.isDouble()) return same_bits(a.toDouble(), b.toDouble());
  if (a.isComplexDouble()) {
    return same_bits(a.toComplexDouble().real(), b.toComplexDouble().real()) &&
           same_bits(a.toComplexDouble().imag(), b.toComplexDouble().imag());
  }
  if (a.isList()) return std::ranges::equal(a.toListRef(), b.toListRef(), same_literal);
  return a == b;
}

at::Tensor constant_copy(const at::Tensor& tensor) {
  const ModesVisible no_modes(nullptr);
  const at::NoGradGuard no_grad;
  const c10::InferenceMode usable_in_training(false);
  const int64_t bytes = extent_of(tensor.sizes(), tensor.strides()) * tensor.element_size();
  const at::Tensor memory = at::zeros({bytes}, tensor.options().dtype(at::kByte));
  at::Tensor copy = at::empty({0}, tensor.options());
  copy.set_(memory.storage(), 0, tensor.sizes(), tensor.strides());
  // `copy_` refuses a target that repeats its elements.
  without_repeats(copy).copy_(without_repeats(tensor.detach()));
  return copy;
}

at::Tensor constant_bytes(const at::Tensor& constant) {
  const ModesVisible no_modes(nullptr);
  return at::empty({0}, constant.options().dtype(at::kByte)).set_(constant.storage()).cpu();
}

c10::OperatorHandle find_operator(std::string_view operation, const c10::OperatorName& name) {
  const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
  TORCH_CHECK(op, operation, ": the operator ", printable(c10::toString(name)), " is unknown; ",
              "load the library that defines it, or use the torch that the program was made with");
  const auto names_file = [](const c10::Argument& argument) {
    const std::string& label = argument.name();
    return argument.type()->isSubtypeOf(c10::OptionalType::create(c10::StringType::get())) &&
           (label.find("file") != std::string::npos || label.find("path") != std::string::npos);
  };
  TORCH_CHECK(std::ranges::none_of(op->schema().arguments(), names_file), operation, ": ",
              name.name, " touches files, which a program must not; pass the data as an input");
  return *op;
}

}  // namespace aleator::internal
