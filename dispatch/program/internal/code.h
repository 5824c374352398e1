// What a Program consists of.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "aleator/dispatch/call.h"

namespace aleator::internal {

// A tensor, as it was when captured. Its number is its place in `Code::slots`.
struct Slot {
  c10::DimVector sizes;
  c10::DimVector strides;
  at::ScalarType dtype = at::kFloat;
  // The number of the first slot with the same storage. Aliasing is observed rather than read from
  // schemas, because many operators return their argument without declaring that they may.
  int64_t memory = 0;
  // Known only in a recorded step.
  at::Device device = at::kCPU;
};

// A slot, a list of operands if some item is a tensor, or else a literal.
struct Operand {
  bool is_slot() const { return slot >= 0; }

  int64_t slot = -1;
  std::vector<Operand> items;
  c10::IValue literal;
};

// Not an operator: refuses unless its two tensors have the same bytes.
inline constexpr std::string_view kExpect = "aleator::expect";
// In a recorded step, the guard that `any_sample` leaves. torch never calls it beneath autograd.
inline constexpr std::string_view kLoopTest = "aten::is_nonzero";

struct Instruction {
  c10::OperatorName op;
  std::vector<Operand> arguments;
  // A literal is a guard: the function may have branched on it.
  std::vector<Operand> results;
  // Memories, as in `Slot`.
  std::vector<int64_t> writes;
  bool no_grad = false;
  // It is random, or a guard, or may do what we cannot see: it is never removed or merged.
  bool pinned = false;
  // For a guard that fails only where the function throws: that error. It is not saved.
  std::string complaint;
};

struct Constant {
  int64_t slot;
  // Has the slot's strides, and storage of its own with zeros in any gaps.
  at::Tensor value;
};

struct Code {
  std::vector<Slot> slots;
  std::vector<int64_t> inputs;
  std::vector<Constant> constants;
  std::vector<Instruction> instructions;
  std::vector<int64_t> outputs;
  // False if it was captured with gradients off, or has a hook or a custom autograd Function, which
  // the instructions lack.
  bool differentiable = true;

  // For each memory: whether an instruction writes to it; whether an output lies in it.
  std::vector<bool> written() const;
  std::vector<bool> escaping() const;
};

// `Operands` is a vector of them; `visit` gets each slot's number by reference.
template <class Operands, class Visit>
void for_each_slot(Operands& operands, const Visit& visit) {
  for (auto& operand : operands) {
    if (operand.is_slot()) visit(operand.slot);
    for_each_slot(operand.items, visit);
  }
}

// The value of an operand whose type in the schema is `type`.
c10::IValue value_of(const Operand& operand, const c10::TypePtr& type,
                     c10::function_ref<at::Tensor(int64_t)> tensor_in);
// Whether a program can keep it as a literal, unless it holds tensors.
bool can_be_literal(const c10::IValue& value);
// See `Instruction::pinned`.
bool is_pinned(const Call& call);

// Exact: the same kind of number, with the same bits.
bool same_literal(const c10::IValue& a, const c10::IValue& b);

// A copy as `Constant` describes, and all the bytes of one.
at::Tensor constant_copy(const at::Tensor& tensor);
at::Tensor constant_bytes(const at::Tensor& constant);

// Throws, naming `operation`, if it is unknown or can touch files.
c10::OperatorHandle find_operator(std::string_view operation, const c10::OperatorName& name);

// Whether some values of its arguments could make it throw, as an index out of range does.
bool may_throw(const Code& code, const Instruction& call);

// The passes, in simplify.cc.
// `is_needed` picks further calls to keep.
Code remove_dead_code(Code code, bool (*is_needed)(const Code&, const Instruction&) = nullptr);
Code merge_duplicates(Code code);

}  // namespace aleator::internal
