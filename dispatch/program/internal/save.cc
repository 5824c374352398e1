#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include <bit>

#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/program/internal/format.h"
#include "aleator/dispatch/program/program.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator::internal {
namespace {

using nlohmann::json;

// JSON's own numbers have no NaN and no infinity.
std::string bits_of(double number) {
  return absl::StrFormat("%016x", std::bit_cast<uint64_t>(number));
}

json encode(const c10::IValue& value, const c10::TypePtr& type) {
  if (value.isNone()) return nullptr;
  if (value.isBool()) return value.toBool();
  if (value.isInt()) {
    const std::vector<std::string>& names = enum_names(without_optional(type)->kind());
    return names.empty() ? json(value.toInt()) : json(names.at(value.toInt()));
  }
  if (value.isDouble()) return {{"float", bits_of(value.toDouble())}};
  if (value.isComplexDouble()) {
    const c10::complex<double> number = value.toComplexDouble();
    return {{"real", bits_of(number.real())}, {"imag", bits_of(number.imag())}};
  }
  if (value.isString()) return value.toStringRef();
  if (value.isDevice()) return value.toDevice().str();
  json items = json::array();
  for (const c10::IValue& item : value.toListRef()) {
    items.push_back(encode(item, without_optional(type)->containedType(0)));
  }
  return items;
}

json encode(const Operand& operand, const c10::TypePtr& type) {
  if (operand.is_slot()) return {{"slot", operand.slot}};
  if (operand.items.empty()) return encode(operand.literal, type);
  json items = json::array();
  for (const Operand& item : operand.items) items.push_back(encode(item, c10::TensorType::get()));
  return items;
}

json encode(const Instruction& instruction) {
  json call = {{"op", instruction.op.name}};
  if (instruction.op.name == kExpect) {
    call["actual"] = instruction.arguments[0].slot;
    call["expected"] = instruction.arguments[1].slot;
    return call;
  }
  const c10::FunctionSchema& schema = find_operator("Program.save", instruction.op).schema();
  call["overload"] = instruction.op.overload_name;
  call["arguments"] = json::object();
  for (size_t i = 0; i < instruction.arguments.size(); ++i) {
    const c10::Argument& argument = schema.arguments().at(i);
    call["arguments"][argument.name()] = encode(instruction.arguments[i], argument.real_type());
  }
  call["results"] = json::array();
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    call["results"].push_back(encode(instruction.results[i], schema.returns().at(i).real_type()));
  }
  call["writes"] = instruction.writes;
  call["no_grad"] = instruction.no_grad;
  call["pinned"] = instruction.pinned;
  return call;
}

}  // namespace

}  // namespace aleator::internal

void aleator::Program::save(const std::filesystem::path& path) const {
  using namespace internal;
  const Code& code = *code_;
  Archive archive;
  json document = {{"inputs", code.inputs},  {"outputs", code.outputs},
                   {"slots", json::array()}, {"constants", json::array()},
                   {"calls", json::array()}, {"differentiable", code.differentiable}};
  for (const Slot& slot : code.slots) {
    document["slots"].push_back({{"dtype", dtype_name(slot.dtype)},
                                 {"sizes", at::IntArrayRef(slot.sizes).vec()},
                                 {"strides", at::IntArrayRef(slot.strides).vec()},
                                 {"memory", slot.memory}});
  }
  for (const auto& [slot, value] : code.constants) {
    document["constants"].push_back({{"slot", slot}, {"device", value.device().str()}});
    archive.buffers.push_back(constant_bytes(value));
  }
  for (const Instruction& instruction : code.instructions) {
    document["calls"].push_back(encode(instruction));
  }
  try {
    archive.document = document.dump();
  } catch (const json::type_error&) {
    TORCH_CHECK(false, "Program.save: a call has a string argument that is not valid UTF-8");
  }
  save_archive("Program.save", path, kProgramFormat, archive);
}
