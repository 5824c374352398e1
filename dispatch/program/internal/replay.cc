// Runs Code, and refuses wherever the function that it came from might have done something else.
#include "aleator/dispatch/files/internal/archive.h"
#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/program/program.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator::internal {
namespace {

constexpr const char* kCaptureAgain = "; capture the function again with these inputs";

bool has_layout(const at::Tensor& tensor, const Slot& slot) {
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) > 1 && tensor.stride(dim) != slot.strides[dim]) return tensor.numel() == 0;
  }
  return true;
}

bool fits(const at::Tensor& tensor, const Slot& slot) {
  return tensor.defined() && tensor.scalar_type() == slot.dtype &&
         tensor.sizes() == at::IntArrayRef(slot.sizes);
}

std::string text_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor_text(tensor.scalar_type(), tensor.sizes()) : "undefined";
}

class Replay {
 public:
  explicit Replay(const Code& code)
      : code_(&code),
        written_(code.written()),
        values_(code.slots.size()),
        uses_(code.slots.size()) {
    for (const Instruction& instruction : code.instructions) {
      for_each_slot(instruction.arguments, [&](int64_t slot) { ++uses_[slot]; });
    }
    for (const int64_t output : code.outputs) ++uses_[output];
    const std::vector<bool> escaping = code.escaping();
    for (const auto& [slot, value] : code.constants) {
      const int64_t memory = code.slots[slot].memory;
      values_[slot] = written_[memory] || escaping[memory] ? constant_copy(value) : value;
    }
  }

  std::vector<at::Tensor> run(const std::vector<at::Tensor>& inputs) {
    TORCH_CHECK(inputs.size() == code_->inputs.size(), "Program: it takes ", code_->inputs.size(),
                " inputs, but was given ", inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) check_input(inputs, i);
    for (size_t i = 0; i < inputs.size(); ++i) {
      values_[code_->inputs[i]] = laid_out(inputs[i], code_->slots[code_->inputs[i]]);
    }
    for (const Instruction& instruction : code_->instructions) {
      host.check_interrupt();
      execute(instruction);
      for_each_slot(instruction.arguments, [&](int64_t slot) {
        if (--uses_[slot] == 0) values_[slot].reset();
      });
      ++position_;
    }
    std::vector<at::Tensor> outputs;
    for (const int64_t output : code_->outputs) outputs.push_back(values_[output]);
    return outputs;
  }

 private:
  void check_input(const std::vector<at::Tensor>& inputs, size_t i) const {
    const at::Tensor& input = inputs[i];
    const Slot& slot = code_->slots[code_->inputs[i]];
    TORCH_CHECK(fits(input, slot), "Program: input ", i, " is ", text_of(input), ", but was ",
                tensor_text(slot.dtype, slot.sizes), " when captured", kCaptureAgain);
    TORCH_CHECK(code_->differentiable || !at::GradMode::is_enabled() || !input.requires_grad(),
                "Program: input ", i,
                " requires grad, but the function was captured with gradients off, or ",
                "used a hook or a custom autograd Function, so the program lacks its backward; "
                "detach the input");
    TORCH_CHECK(has_layout(input, slot) || ignores_layout(slot), "Program: input ", i,
                " has the strides ", input.strides(), ", but had ", at::IntArrayRef(slot.strides),
                ", and a write, a view or a random call may depend on them", kCaptureAgain);
    if (!written_[slot.memory]) return;
    for (size_t other = 0; other < inputs.size(); ++other) {
      TORCH_CHECK(other == i || !inputs[other].defined() || !share_memory(input, inputs[other]),
                  "Program: input ", i, ", which it writes to, shares memory with input ", other,
                  "; clone one of them");
    }
  }

  bool ignores_layout(const Slot& input) const {
    return !code_->escaping()[input.memory] &&
           std::ranges::none_of(code_->instructions, [](const Instruction& call) {
             return !call.writes.empty() || call.op.name.find("strided") != std::string::npos ||
                    (call.op.name != kExpect &&
                     traits_of(find_operator("Program", call.op)).random);
           });
  }

  // The function may have skipped a `contiguous()` that these strides would need.
  static at::Tensor laid_out(const at::Tensor& input, const Slot& slot) {
    if (has_layout(input, slot)) return input;
    const c10::DimVector order = memory_order(slot.strides);
    return unpermute(input.permute(order).contiguous(), order);
  }

  void execute(const Instruction& instruction) {
    if (instruction.op.name == kExpect) return expect_same(instruction);
    const c10::OperatorHandle op = find_operator("Program", instruction.op);
    const std::vector<c10::Argument>& schema = op.schema().arguments();
    TORCH_CHECK(schema.size() == instruction.arguments.size(), where(instruction),
                " has been defined anew", kCaptureAgain);
    Values stack;
    for (size_t i = 0; i < schema.size(); ++i) {
      stack.push_back(value_of(instruction.arguments[i], schema[i].type(),
                               [&](int64_t slot) { return values_[slot]; }));
    }
    {
      const at::AutoGradMode grad_mode(at::GradMode::is_enabled() && !instruction.no_grad);
      op.callBoxed(&stack);
    }
    store(instruction, instruction.results, stack);
  }

  void expect_same(const Instruction& instruction) const {
    // Visibly, so that a capture of this replay guards the value too.
    const at::Tensor actual = values_[instruction.arguments[0].slot].resolve_neg();
    const ModesVisible no_modes(nullptr);
    const auto dense = [](const at::Tensor& t) {
      return t.detach().cpu().resolve_conj().contiguous();
    };
    TORCH_CHECK(bytes_of(dense(innermost(actual))) ==
                    bytes_of(dense(values_[instruction.arguments[1].slot])),
                where(instruction), ": the function read a tensor's values here, as tolist, numpy ",
                "and print do, and they are different now", kCaptureAgain);
  }

  void store(const Instruction& instruction, const std::vector<Operand>& expected,
             c10::ArrayRef<c10::IValue> results) {
    TORCH_CHECK(results.size() == expected.size(), where(instruction), " gave ", results.size(),
                " results, but ", expected.size(), " when captured", kCaptureAgain);
    for (size_t i = 0; i < results.size(); ++i) {
      const Operand& operand = expected[i];
      if (operand.is_slot()) {
        store(instruction, operand.slot,
              results[i].isTensor() ? results[i].toTensor() : at::Tensor());
      } else if (!operand.items.empty()) {
        store(instruction, operand.items, results[i].toListRef());
      } else if (!results[i].isTensor()) {
        TORCH_CHECK(same_literal(results[i], operand.literal), where(instruction), " gave ",
                    literal_text(results[i]), ", but ", literal_text(operand.literal),
                    " when captured, and the function may have branched on it", kCaptureAgain);
      }
    }
  }

  void store(const Instruction& instruction, int64_t number, const at::Tensor& result) {
    const Slot& slot = code_->slots[number];
    TORCH_CHECK(fits(result, slot), where(instruction), " gave ", text_of(result), ", but ",
                tensor_text(slot.dtype, slot.sizes), " when captured; use the same autocast and ",
                "default dtype, or capture the function again with these inputs");
    // Whether `reshape` or `to` copies can depend on strides and devices.
    for_each_slot(instruction.arguments, [&](int64_t argument) {
      const int64_t memory = code_->slots[argument].memory;
      const bool matters =
          instruction.writes.empty() && (written_[memory] || written_[slot.memory]);
      TORCH_CHECK(!matters || share_memory(result, values_[argument]) == (memory == slot.memory),
                  where(instruction),
                  " copies where it gave a view when captured, or the reverse, ",
                  "and the program writes to that memory", kCaptureAgain);
    });
    if (uses_[number] > 0) values_[number] = result;
  }

  std::string where(const Instruction& instruction) const {
    return c10::str("Program: call ", position_, " (", instruction.op.name, ")");
  }

  const Code* code_;
  std::vector<bool> written_;
  std::vector<at::Tensor> values_;
  std::vector<int64_t> uses_;
  int64_t position_ = 0;
};

}  // namespace

}  // namespace aleator::internal

std::vector<at::Tensor> aleator::Program::operator()(const std::vector<at::Tensor>& inputs) const {
  return internal::Replay(*code_).run(inputs);
}
