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
  TORCH_CHECK(value.isList(), "save: a call takes a ", value.tagKind(),
              ", which a file cannot keep; for a compiled step, save the step and not its program");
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

json encode(std::string_view operation, const Instruction& instruction) {
  json call = {{"op", instruction.op.name}};
  if (instruction.op.name == kExpect) {
    call["actual"] = instruction.arguments[0].slot;
    call["expected"] = instruction.arguments[1].slot;
    return call;
  }
  const c10::FunctionSchema& schema = find_operator(operation, instruction.op).schema();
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

json encode_code(std::string_view operation, const Code& code, std::vector<at::Tensor>& buffers) {
  json document = {{"inputs", code.inputs},  {"outputs", code.outputs},
                   {"slots", json::array()}, {"constants", json::array()},
                   {"calls", json::array()}, {"differentiable", code.differentiable}};
  for (const Slot& slot : code.slots) {
    document["slots"].push_back({{"dtype", dtype_name(slot.dtype)},
                                 {"sizes", at::IntArrayRef(slot.sizes).vec()},
                                 {"strides", at::IntArrayRef(slot.strides).vec()},
                                 {"memory", slot.memory}});
    if (!slot.device.is_cpu()) document["slots"].back()["device"] = slot.device.str();
  }
  for (const auto& [slot, value] : code.constants) {
    document["constants"].push_back({{"slot", slot}, {"device", value.device().str()}});
    buffers.push_back(constant_bytes(value));
  }
  for (const Instruction& instruction : code.instructions) {
    document["calls"].push_back(encode(operation, instruction));
  }
  return document;
}

std::string text_of_document(std::string_view operation, const json& document) {
  try {
    return document.dump();
  } catch (const json::type_error&) {
    TORCH_CHECK(false, operation, ": a name or a string argument is not valid UTF-8");
  }
}

}  // namespace aleator::internal

void aleator::Program::save(const std::filesystem::path& path) const {
  using namespace internal;
  Archive archive;
  archive.document =
      text_of_document("Program.save", encode_code("Program.save", *code_, archive.buffers));
  save_archive("Program.save", path, kProgramFormat, archive);
}
