#include "aleator/dispatch/program/program.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "aleator/dispatch/internal/text.h"
#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator {
namespace {

using internal::Operand;

std::string operand_text(const Operand& operand, c10::TypeKind kind) {
  if (operand.is_slot()) return absl::StrCat("%", operand.slot);
  if (operand.items.empty()) return internal::literal_text(operand.literal, kind);
  const auto append = [](std::string* out, const Operand& item) {
    *out += operand_text(item, c10::TypeKind::AnyType);
  };
  return absl::StrCat("[", absl::StrJoin(operand.items, ", ", append), "]");
}

std::string arguments_text(const internal::Instruction& instruction) {
  const std::optional<c10::OperatorHandle> op =
      c10::Dispatcher::singleton().findSchema(instruction.op);
  std::vector<std::string> parts;
  for (size_t i = 0; i < instruction.arguments.size(); ++i) {
    const c10::TypeKind kind =
        op ? internal::without_optional(op->schema().arguments().at(i).real_type())->kind()
           : c10::TypeKind::AnyType;
    parts.push_back(operand_text(instruction.arguments[i], kind));
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace

Program::Program(internal::Code code) : code_(std::make_shared<internal::Code>(std::move(code))) {}

Program internal::program_of(Code code) { return Program(std::move(code)); }
const internal::Code& internal::code_of(const Program& program) { return *program.code_; }

Program Program::without_dead_code() const { return Program(internal::remove_dead_code(*code_)); }

Program Program::without_duplicates() const { return Program(internal::merge_duplicates(*code_)); }

std::vector<std::string> Program::operators() const {
  std::vector<std::string> names;
  for (const internal::Instruction& instruction : code_->instructions) {
    names.push_back(instruction.op.name);
  }
  return names;
}

std::vector<at::Tensor> Program::constants() const {
  std::vector<at::Tensor> copies;
  for (const internal::Constant& constant : code_->constants) {
    copies.push_back(internal::constant_copy(constant.value));
  }
  return copies;
}

std::string Program::listing() const {
  const auto typed = [&](int64_t number) {
    const internal::Slot& slot = code_->slots[number];
    return absl::StrCat("%", number, ": ", internal::tensor_text(slot.dtype, slot.sizes));
  };
  std::string out;
  for (const int64_t input : code_->inputs) absl::StrAppend(&out, "input ", typed(input), "\n");
  for (const internal::Constant& constant : code_->constants) {
    absl::StrAppend(&out, "constant ", typed(constant.slot), "\n");
  }
  for (const internal::Instruction& instruction : code_->instructions) {
    std::vector<std::string> results;
    internal::for_each_slot(instruction.results,
                            [&](int64_t slot) { results.push_back(typed(slot)); });
    for (const Operand& result : instruction.results) {
      if (result.literal.isNone()) continue;
      results.push_back("expect " + internal::literal_text(result.literal));
    }
    absl::StrAppend(&out, internal::printable(c10::toString(instruction.op)), "(",
                    arguments_text(instruction), results.empty() ? ")" : ") -> ",
                    absl::StrJoin(results, ", "), "\n");
  }
  for (const int64_t output : code_->outputs) absl::StrAppend(&out, "output %", output, "\n");
  return out;
}

}  // namespace aleator
