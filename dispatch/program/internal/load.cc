// Checks everything that a replay and the passes take for granted, since a file can hold anything.
#include <ATen/ops/empty.h>
#include <nlohmann/json.hpp>

#include <bit>
#include <charconv>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/text.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/program/internal/format.h"
#include "aleator/dispatch/program/program.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator::internal {
namespace {

using nlohmann::json;
using Kind = c10::TypeKind;

// Never copies or prints JSON, and descends only as deep as a schema's types: nesting in the file
// cannot overflow the stack.
class Loader {
 public:
  Loader(std::string where, const Program::LoadOptions& options)
      : where_(std::move(where)), options_(&options) {}

  Code read(const json& document, const std::vector<at::Tensor>& buffers) && {
    code_.differentiable = document.at("differentiable").get<bool>();
    defined_.resize(array(document.at("slots")).size());
    for (const json& slot : document.at("slots")) code_.slots.push_back(read_slot(slot));
    for (const json& input : array(document.at("inputs"))) code_.inputs.push_back(define(input));
    const json& constants = array(document.at("constants"));
    expect(constants.size() == buffers.size(), "its constants and buffers differ in number");
    for (size_t i = 0; i < buffers.size(); ++i) {
      code_.constants.push_back(read_constant(constants[i], buffers[i]));
    }
    for (const json& call : array(document.at("calls")))
      code_.instructions.push_back(read_call(call));
    for (const json& output : array(document.at("outputs"))) code_.outputs.push_back(use(output));
    return std::move(code_);
  }

 private:
  void expect(bool holds, std::string_view problem) const {
    TORCH_CHECK(holds, where_, " is corrupt (", problem, "); save or copy it again");
  }

  const json& array(const json& value) const {
    expect(value.is_array(), "a list is missing");
    return value;
  }

  int64_t integer(const json& value) const {
    expect(value.is_number_integer() && (!value.is_number_unsigned() || value <= INT64_MAX),
           "a whole number is missing");
    return value.get<int64_t>();
  }

  int64_t slot_number(const json& value) const {
    const int64_t slot = integer(value);
    expect(slot >= 0 && slot < std::ssize(defined_), "it refers to a slot that it lacks");
    return slot;
  }

  int64_t define(const json& value) {
    const int64_t slot = slot_number(value);
    expect(!defined_[slot], "it defines a slot twice");
    defined_[slot] = true;
    return slot;
  }

  int64_t use(const json& value) const {
    const int64_t slot = slot_number(value);
    expect(defined_[slot], "it uses a slot before defining it");
    return slot;
  }

  int64_t enumerator(const json& value, Kind kind) const {
    const std::vector<std::string>& names = enum_names(kind);
    const auto found = std::ranges::find(names, value.get<std::string>());
    TORCH_CHECK(found != names.end(), where_, " uses ", quoted(value.get<std::string>()),
                ", which this torch does not know; use the torch that the program was made with");
    return found - names.begin();
  }

  double real(const json& value) const {
    const auto& text = value.get_ref<const std::string&>();
    uint64_t bits = 0;
    const char* end = text.data() + text.size();
    expect(text.size() == 16 && std::from_chars(text.data(), end, bits, 16).ptr == end,
           "a float is not 16 hexadecimal digits");
    return std::bit_cast<double>(bits);
  }

  at::Device device(const json& value) const {
    try {
      return value.get<std::string>();
    } catch (const c10::Error&) {
      expect(false, "a device is not one of torch's");
      throw;
    }
  }

  Slot read_slot(const json& value) const {
    Slot slot{
        .dtype = static_cast<at::ScalarType>(enumerator(value.at("dtype"), Kind::ScalarTypeType)),
        .memory = slot_number(value.at("memory"))};
    if (value.contains("device")) slot.device = device(value.at("device"));
    for (const json& size : array(value.at("sizes"))) slot.sizes.push_back(integer(size));
    for (const json& stride : array(value.at("strides"))) slot.strides.push_back(integer(stride));
    expect(slot.sizes.size() == slot.strides.size() && !c10::isQIntType(slot.dtype),
           "a tensor is ill-formed");
    // In floating point, which cannot overflow unnoticed.
    long double elements = 1;
    long double extent = 1;
    for (size_t dim = 0; dim < slot.sizes.size(); ++dim) {
      expect(slot.sizes[dim] >= 0 && slot.strides[dim] >= 0, "a size or a stride is negative");
      elements *= std::max<int64_t>(slot.sizes[dim], 1);
      extent +=
          static_cast<long double>(std::max<int64_t>(slot.sizes[dim] - 1, 0)) * slot.strides[dim];
    }
    TORCH_CHECK(std::max(elements, extent) * c10::elementSize(slot.dtype) <= options_->max_bytes,
                where_, " declares a tensor of ", tensor_text(slot.dtype, slot.sizes),
                ", past the limit of ", options_->max_bytes, " bytes; raise max_bytes");
    return slot;
  }

  Constant read_constant(const json& value, const at::Tensor& bytes) {
    const int64_t number = define(value.at("slot"));
    const Slot& slot = code_.slots[number];
    expect(extent_of(slot.sizes, slot.strides) * c10::elementSize(slot.dtype) == bytes.nbytes(),
           "a constant's shape and bytes do not match");
    expect(
        slot.dtype != at::kBool ||
            std::ranges::all_of(bytes_of(bytes), [](char byte) { return byte == 0 || byte == 1; }),
        "a bool is neither 0 nor 1");
    const at::Tensor placed = bytes.to(device(value.at("device")));
    at::Tensor constant = at::empty({0}, placed.options().dtype(slot.dtype));
    return {number, constant.set_(placed.storage(), 0, slot.sizes, slot.strides)};
  }

  c10::IValue number(const json& value) const {
    if (value.is_boolean()) return value.get<bool>();
    if (!value.is_object()) return integer(value);
    if (value.contains("float")) return real(value.at("float"));
    return c10::complex<double>(real(value.at("real")), real(value.at("imag")));
  }

  c10::IValue literal(const json& value, const c10::TypePtr& given) const {
    if (value.is_null() && given->kind() == Kind::OptionalType) return {};
    const c10::TypePtr type = without_optional(given);
    switch (type->kind()) {
      case Kind::ListType: {
        const c10::TypePtr& item = type->containedType(0);
        // A list's own type must be the one that boxing gives it.
        const bool of_ints = item->kind() == Kind::SymIntType || !enum_names(item->kind()).empty();
        c10::impl::GenericList list(of_ints ? c10::TypePtr(c10::IntType::get()) : item);
        for (const json& element : array(value)) list.push_back(literal(element, item));
        return list;
      }
      case Kind::IntType:
      case Kind::SymIntType:
        return integer(value);
      case Kind::FloatType:
      case Kind::SymFloatType:
        return real(value.at("float"));
      case Kind::BoolType:
      case Kind::SymBoolType:
        return value.get<bool>();
      case Kind::NumberType:
      case Kind::ComplexType:
        return number(value);
      case Kind::StringType:
        return value.get<std::string>();
      case Kind::DeviceObjType:
        return device(value);
      default:
        expect(!enum_names(type->kind()).empty(), "an argument has a type that cannot be stored");
        return enumerator(value, type->kind());
    }
  }

  Operand operand(const json& value, const c10::TypePtr& given, bool is_result) {
    const c10::TypePtr type = without_optional(given);
    if (type->kind() == Kind::TensorType) {
      if (value.is_null()) return {};
      if (!value.contains("slot")) return {.literal = number(value)};
      return {.slot = is_result ? define(value.at("slot")) : use(value.at("slot"))};
    }
    if (!is_tensor_type(*type) || value.empty()) return {.literal = literal(value, given)};
    Operand list;
    for (const json& item : array(value)) {
      list.items.push_back(operand(item, type->containedType(0), is_result));
    }
    return list;
  }

  Instruction read_call(const json& call) {
    Instruction instruction{.op = {call.at("op").get<std::string>(), ""}, .pinned = true};
    const std::string& name = instruction.op.name;
    if (name == kExpect) {
      instruction.arguments = {{.slot = use(call.at("actual"))},
                               {.slot = use(call.at("expected"))}};
      return instruction;
    }
    instruction.op.overload_name = call.at("overload").get<std::string>();
    const c10::FunctionSchema& schema = find_operator(where_, instruction.op).schema();
    TORCH_CHECK(is_built_in(name) || std::ranges::count(options_->allow, name) > 0, where_,
                " calls ", name, ", which is not torch's own and could do anything; if you trust ",
                "it, list it in `allow`");

    // By name, so that a later torch may add arguments that have defaults.
    const json& arguments = call.at("arguments");
    size_t found = 0;
    for (const c10::Argument& argument : schema.arguments()) {
      const bool given = arguments.contains(argument.name());
      found += given ? 1 : 0;
      instruction.arguments.push_back(
          given || !argument.default_value()
              ? operand(arguments.at(argument.name()), argument.real_type(), /*is_result=*/false)
              : Operand{.literal = *argument.default_value()});
    }
    const json& results = array(call.at("results"));
    TORCH_CHECK(found == arguments.size() && results.size() == schema.returns().size(), where_,
                " calls ", name, " in a way that does not fit its schema, ", schema,
                "; use the torch that the program was made with");
    for (size_t i = 0; i < results.size(); ++i) {
      instruction.results.push_back(operand(results[i], schema.returns()[i].real_type(), true));
    }
    for (const json& memory : array(call.at("writes")))
      instruction.writes.push_back(slot_number(memory));
    instruction.no_grad = call.at("no_grad").get<bool>();
    instruction.pinned = call.at("pinned").get<bool>();
    return instruction;
  }

  std::string where_;
  const Program::LoadOptions* options_;
  Code code_;
  std::vector<bool> defined_;
};

}  // namespace

Code decode_code(const std::string& where, const json& document,
                 const std::vector<at::Tensor>& buffers, const Program::LoadOptions& options) {
  return Loader(where, options).read(document, buffers);
}

}  // namespace aleator::internal

aleator::Program aleator::Program::load(const std::filesystem::path& path,
                                        const LoadOptions& options) {
  using namespace internal;
  const ModesVisible no_modes(nullptr);
  const c10::InferenceMode usable_in_training(false);
  const Archive archive = load_archive("Program.load", path, kProgramFormat, options.max_bytes);
  const std::string where = c10::str("Program.load: ", path);
  try {
    return Program(decode_code(where, json::parse(archive.document), archive.buffers, options));
  } catch (const json::exception& error) {
    TORCH_CHECK(false, where, " is corrupt (", printable(error.what()), "); save or copy it again");
  }
}
