#include "aleator/dispatch/program/internal/device/emitter.h"

#include <c10/util/strides.h>

#include "aleator/dispatch/internal/operators.h"

namespace aleator::internal {

int64_t add_slot(Code& code, at::IntArrayRef sizes, at::ScalarType dtype, at::Device device) {
  const int64_t slot = std::ssize(code.slots);
  Slot made{c10::DimVector(sizes), c10::contiguous_strides(sizes), dtype, slot, device};
  code.slots.push_back(std::move(made));
  return slot;
}

int64_t emit(Code& code, c10::OperatorName op, std::vector<Operand> arguments, int64_t like,
             std::optional<at::ScalarType> dtype, const std::optional<c10::DimVector>& sizes) {
  const Slot model = code.slots[like];
  const int64_t slot =
      add_slot(code, sizes.value_or(model.sizes), dtype.value_or(model.dtype), model.device);
  code.instructions.push_back(
      {.op = std::move(op), .arguments = std::move(arguments), .results = {{.slot = slot}}});
  return slot;
}

bool any_on_device(const Code& code, const std::vector<Operand>& operands) {
  bool found = false;
  for_each_slot(operands, [&](int64_t slot) { found |= !code.slots[slot].device.is_cpu(); });
  return found;
}

bool any_on_host(const Code& code, const std::vector<Operand>& operands) {
  bool found = false;
  for_each_slot(operands, [&](int64_t slot) { found |= code.slots[slot].device.is_cpu(); });
  return found;
}

bool reads_device(const Code& code, const Instruction& call) {
  if (!any_on_device(code, call.arguments)) return false;
  const auto is_on_host = [&](int64_t memory) { return code.slots[memory].device.is_cpu(); };
  if (any_on_host(code, call.results) || std::ranges::any_of(call.writes, is_on_host)) return true;
  const auto is_number = [](const Operand& result) { return result.literal.isScalar(); };
  if (!call.results.empty() && std::ranges::all_of(call.results, is_number)) return true;
  // Indexing is pinned only if it is by a mask.
  return call.pinned && traits_of(find_operator("compile", call.op)).shape_follows_data;
}

}  // namespace aleator::internal
