// The rules that turn an operator into tasks, and what they have to work with.
#pragma once

#include "aleator/dispatch/program/internal/native/limits.h"
#include "aleator/dispatch/program/internal/native/memories.h"
#include "aleator/dispatch/program/internal/native/noise.h"

namespace aleator::internal {

// One instruction whose tensors all suit loops.
class Lowering {
 public:
  Lowering(const Code& code, const Instruction& call, Builder& builder, Memories& memories,
           const Noise& noise, const Limits& limits);

  // Without its library, or an in-place form's underscore.
  std::string_view name() const { return name_; }
  bool is_in_place() const { return is_in_place_; }
  const Slot& result() const { return code_->slots[result_slot()]; }
  int64_t rank() const { return std::ssize(result().sizes); }
  int64_t result_slot() const;
  // Whether no tensor of the call has more elements than this.
  bool fits(int64_t most) const;
  bool fits(Formula::Cost cost) const {
    return fits(limits.elements.at(static_cast<size_t>(cost)));
  }

  size_t argument_count() const { return call.arguments.size(); }
  bool is_tensor(size_t i) const { return call.arguments[i].is_slot(); }
  // A tensor, or a real number.
  bool is_operand(size_t i) const;
  const Slot& slot(size_t i) const { return code_->slots[call.arguments[i].slot]; }
  View tensor(size_t i) { return memories.read(call.arguments[i].slot); }
  View operand(size_t i, at::ScalarType dtype);
  const c10::IValue& literal(size_t i) const { return call.arguments[i].literal; }
  int64_t dim_at(size_t i, int64_t rank) const;
  bool has_defaults_from(size_t first) const;
  // The replay's own.
  c10::GeneratorImpl* generator() const;

  View map(std::string_view formula, c10::ArrayRef<View> operands) {
    return builder.map(formula, operands);
  }
  // Of the result's dtype.
  View number(const at::Scalar& value) { return builder.number(value, result().dtype); }
  // Makes this the result, converted and broadcast. Returns true.
  bool give(const View& value);

  const Instruction& call;
  Builder& builder;
  Memories& memories;
  const Limits& limits;

 private:
  const Code* code_;
  const Noise* noise_;
  std::string_view name_;
  bool is_in_place_;
};

// A rule that returns false has written nothing, and the instruction stays a call.
struct LoweringRule {
  // With spaces between.
  std::string_view names;
  bool (*run)(Lowering&);
};

// For an operator of the table of formulas.
bool lower_formula(Lowering& op);
std::vector<LoweringRule> elementwise_rules();
std::vector<LoweringRule> reduction_rules();
std::vector<LoweringRule> indexing_rules();

}  // namespace aleator::internal
