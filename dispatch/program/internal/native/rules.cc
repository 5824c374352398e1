#include "aleator/dispatch/program/internal/native/rules.h"

#include <c10/core/WrapDimMinimal.h>

namespace aleator::internal {

Lowering::Lowering(const Code& code, const Instruction& call, Builder& builder, Memories& memories,
                   const Noise& noise, const Limits& limits)
    : call(call),
      builder(builder),
      memories(memories),
      limits(limits),
      code_(&code),
      noise_(&noise),
      name_(call.op.name) {
  name_.remove_prefix(name_.find("::") + 2);
  is_in_place_ = name_.ends_with('_');
  if (is_in_place_) name_.remove_suffix(1);
}

int64_t Lowering::result_slot() const {
  if (is_in_place_) return call.arguments[0].slot;
  // The one form with `out` that a step records for a plain call.
  if (name_ == "arange" && !call.writes.empty()) return call.arguments.back().slot;
  return call.writes.empty() && !call.results.empty() ? call.results[0].slot : -1;
}

bool Lowering::fits(int64_t most) const {
  bool all = true;
  const auto check = [&](int64_t slot) {
    all &= c10::multiply_integers(code_->slots[slot].sizes) <= most;
  };
  for_each_slot(call.arguments, check);
  for_each_slot(call.results, check);
  return all;
}

bool Lowering::is_operand(size_t i) const {
  return is_tensor(i) || (literal(i).isScalar() && !literal(i).isComplexDouble());
}

View Lowering::operand(size_t i, at::ScalarType dtype) {
  return is_tensor(i) ? builder.as_type(tensor(i), dtype)
                      : builder.number(literal(i).toScalar(), dtype);
}

int64_t Lowering::dim_at(size_t i, int64_t rank) const {
  return c10::maybe_wrap_dim(literal(i).toInt(), rank);
}

bool Lowering::has_defaults_from(size_t first) const {
  if (first >= argument_count()) return true;
  const c10::FunctionSchema& schema = c10::Dispatcher::singleton().findSchema(call.op)->schema();
  for (size_t i = first; i < argument_count(); ++i) {
    const std::optional<c10::IValue>& usual = schema.arguments()[i].default_value();
    if (is_tensor(i) || !usual) return false;
    const bool is_equal_number = literal(i).isDouble() && usual->isInt() &&
                                 literal(i).toDouble() == static_cast<double>(usual->toInt());
    if (!is_equal_number && !same_literal(literal(i), *usual)) return false;
  }
  return true;
}

c10::GeneratorImpl* Lowering::generator() const {
  return noise_->stand_in(*generator_of(*code_, call)).unsafeGetGeneratorImpl();
}

bool Lowering::give(const View& value) {
  const View converted = builder.as_type(value, result().dtype);
  call.writes.empty() ? memories.define(result_slot(), converted)
                      : memories.write(result_slot(), converted);
  return true;
}

}  // namespace aleator::internal
