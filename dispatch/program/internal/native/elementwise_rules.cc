// Operators that treat each element on its own: formulas, copies and draws.
#include <ATen/core/Reduction.h>
#include <ATen/ops/arange.h>
#include <c10/core/DefaultDtype.h>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/program/internal/native/rules.h"

namespace aleator::internal {
namespace {

using Cost = Formula::Cost;

// By torch's rule: a tensor outranks one of no dimensions, and that a number, within one kind.
at::ScalarType common_dtype(const Lowering& op, int arity, int condition) {
  std::tuple<int, int, int> best(-1, 0, 0);
  at::ScalarType common = at::kBool;
  for (int i = 0; i < arity; ++i) {
    if (i == condition) continue;
    const at::ScalarType dtype = op.is_tensor(i)            ? op.slot(i).dtype
                                 : op.literal(i).isDouble() ? c10::get_default_dtype_as_scalartype()
                                                            : op.literal(i).toScalar().type();
    const int rank = !op.is_tensor(i) ? 0 : op.slot(i).sizes.empty() ? 1 : 2;
    const std::tuple own(std::min(loop_type(dtype), 2), rank, loop_type(dtype));
    if (own > best) std::tie(best, common) = std::pair(own, dtype);
  }
  return common;
}

bool apply_formula(Lowering& op, std::string_view name, int arity) {
  const Formula* any = find_formula(name, arity, at::kFloat);
  if (any == nullptr) any = find_formula(name, arity, at::kBool);
  if (any == nullptr || !op.has_defaults_from(arity)) return false;
  const at::ScalarType out = op.result().dtype;
  at::ScalarType dtype =
      name.starts_with("logical_") ? at::kBool : common_dtype(op, arity, any->condition);
  // As in the exponential of an integer.
  if (!any->gives_bool && !op.is_in_place() && !c10::isFloatingType(dtype)) dtype = out;
  const Formula* formula = find_formula(name, arity, dtype);
  if (formula == nullptr || !op.fits(formula->cost) ||
      !(formula->gives_bool ? out == at::kBool || op.is_in_place() : out == dtype)) {
    return false;
  }
  c10::SmallVector<View, 3> operands;
  for (int i = 0; i < arity; ++i)
    operands.push_back(op.operand(i, i == formula->condition ? at::kBool : dtype));
  return op.give(op.builder.map(*formula, operands));
}

template <int kNumber>
bool lower_constant(Lowering& op) {
  return op.give(op.number(kNumber));
}

template <size_t kFrom>
bool lower_copy(Lowering& op) {
  if (!op.is_operand(kFrom) ||
      (op.is_tensor(kFrom) && std::ssize(op.slot(kFrom).sizes) > op.rank()))
    return false;
  const View source = op.operand(kFrom, op.result().dtype).expanded(op.result().sizes);
  // A copy that changes the order in memory is made so that later work finds that order.
  int64_t last = std::numeric_limits<int64_t>::max();
  for (const int64_t dim : memory_order(op.result().strides)) {
    if (source.sizes[dim] == 1 || source.strides[dim] == 0) continue;
    if (source.strides[dim] > std::exchange(last, source.strides[dim]) && !op.is_in_place())
      return op.give(op.builder.copy(source, op.result().strides));
  }
  return op.give(source);
}

bool lower_arange(Lowering& op) {
  if (op.call.op.overload_name != "start_out" || !op.fits(op.limits.row_elements)) return false;
  const at::Tensor values = at::arange(op.literal(0).toScalar(), op.literal(1).toScalar(),
                                       op.literal(2).toScalar(), at::dtype(op.result().dtype));
  return values.sizes() == at::IntArrayRef(op.result().sizes) &&
         op.give(op.builder.constant(values));
}

bool lower_clamp(Lowering& op) {
  if (op.is_operand(1) && op.is_operand(2)) return lower_formula(op);
  const size_t bound = op.is_operand(1) ? 1 : 2;
  const at::ScalarType dtype = op.result().dtype;
  if (!op.is_operand(bound) || op.is_tensor(bound) || dtype == at::kBool) return false;
  return op.give(
      op.map(bound == 1 ? "maximum" : "minimum", {op.operand(0, dtype), op.operand(bound, dtype)}));
}

// torch has these special cases too, and its roots differ from the power at -inf.
bool lower_power(Lowering& op) {
  if (!op.is_tensor(0) || op.slot(0).dtype != op.result().dtype ||
      !c10::isFloatingType(op.result().dtype) || !op.is_operand(1))
    return false;
  if (op.is_tensor(1)) return lower_formula(op);
  const double exponent = op.literal(1).toScalar().toDouble();
  const View x = op.tensor(0);
  const auto square = [&] { return op.map("mul", {x, x}); };
  if (exponent == 0) return op.give(op.number(1));
  if (exponent == 1) return op.give(x);
  if (exponent == 2) return op.give(square());
  if (exponent == 3) return op.give(op.map("mul", {square(), x}));
  if (exponent == -1) return op.give(op.map("reciprocal", x));
  if (exponent == -2) return op.give(op.map("reciprocal", square()));
  if (std::abs(exponent) != 0.5) return lower_formula(op);
  return op.fits(Cost::kCostly) && op.give(op.map(exponent > 0 ? "sqrt" : "rsqrt", x));
}

// Returns the value, and exp(-|x|).
std::pair<View, View> log_sigmoid_of(Lowering& op, const View& x) {
  View small = op.map("exp", op.map("neg", op.map("abs", x)));
  return {op.map("sub", {op.map("minimum", {x, op.number(0)}), op.map("log1p", small)}), small};
}

bool lower_log_sigmoid(Lowering& op) {
  if (!op.fits(Cost::kCostly) || !op.call.results[1].is_slot()) return false;
  const auto [value, small] = log_sigmoid_of(op, op.tensor(0));
  op.memories.define(op.call.results[1].slot, small);
  return op.give(value);
}

bool has_one_dtype(const Lowering& op, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (!op.is_tensor(i) || op.slot(i).dtype != op.result().dtype) return false;
  }
  return c10::isFloatingType(op.result().dtype);
}

bool lower_log_sigmoid_backward(Lowering& op) {
  return has_one_dtype(op, 3) &&
         op.give(op.map("mul", {op.tensor(0),
                                op.map("log_sigmoid_derivative", {op.tensor(1), op.tensor(2)})}));
}

bool lower_softplus_backward(Lowering& op) {
  if (!op.fits(Cost::kCostly) || !has_one_dtype(op, 2)) return false;
  const View scaled = op.map("mul", {op.tensor(1), op.operand(2, op.result().dtype)});
  return op.give(
      op.map("where", {op.map("gt", {scaled, op.operand(3, op.result().dtype)}), op.tensor(0),
                       op.map("mul", {op.tensor(0), op.map("sigmoid", scaled)})}));
}

bool lower_cross_entropy(Lowering& op) {
  if (!op.fits(Cost::kCostly) || !has_one_dtype(op, 2) || op.is_tensor(2) || op.is_tensor(3) ||
      op.literal(4).toInt() != at::Reduction::None)
    return false;
  const View misses = op.map("mul", {op.map("sub", {op.number(1), op.tensor(1)}), op.tensor(0)});
  return op.give(op.map("sub", {misses, log_sigmoid_of(op, op.tensor(0)).first}));
}

template <Row kSampler, size_t kParameters>
bool lower_draw(Lowering& op) {
  if (!op.call.op.name.starts_with("aleator::") || !has_one_dtype(op, kParameters)) return false;
  c10::SmallVector<View, 2> parameters;
  for (size_t i = 0; i < kParameters; ++i) parameters.push_back(op.tensor(i));
  if (kSampler == Row::kPoisson)
    op.builder.check(op.map("ge", {parameters[0], op.number(0)}), true);
  return op.give(
      op.builder.draw(kSampler, op.result().sizes, op.result().dtype, op.generator(), parameters));
}

// The order of the elements decides which random number each gets, so there must be one row.
bool lower_torch_uniform(Lowering& op) {
  const Slot& out = op.result();
  if (!op.is_in_place() || !c10::isFloatingType(out.dtype) || !op.fits(op.limits.row_elements) ||
      !View{.sizes = out.sizes, .strides = out.strides}.is_contiguous())
    return false;
  const View row = op.builder.temporary(c10::multiply_integers(out.sizes), out.dtype);
  op.builder.along({.row = Row::kTorchUniform, .generator = op.generator()},
                   {row, op.operand(1, out.dtype).expanded(row.sizes),
                    op.operand(2, out.dtype).expanded(row.sizes)},
                   0);
  return op.give(row.reshaped(out.sizes));
}

}  // namespace

bool lower_formula(Lowering& op) {
  for (size_t arity = 1; arity <= std::min<size_t>(3, op.argument_count()); ++arity) {
    if (!op.is_operand(arity - 1)) return false;
    if (apply_formula(op, op.name(), static_cast<int>(arity))) return true;
  }
  return false;
}

std::vector<LoweringRule> elementwise_rules() {
  return {{"new_zeros zero zeros zeros_like", &lower_constant<0>},
          {"new_ones ones ones_like", &lower_constant<1>},
          {"_to_copy clone", &lower_copy<0>},
          {"copy fill full full_like", &lower_copy<1>},
          {"new_full", &lower_copy<2>},
          {"arange", &lower_arange},
          {"clamp", &lower_clamp},
          {"pow", &lower_power},
          {"log_sigmoid_forward", &lower_log_sigmoid},
          {"log_sigmoid_backward", &lower_log_sigmoid_backward},
          {"softplus_backward", &lower_softplus_backward},
          {"binary_cross_entropy_with_logits", &lower_cross_entropy},
          {"rand_like", &lower_draw<Row::kUniform, 0>},
          {"randn_like", &lower_draw<Row::kNormal, 0>},
          {"binomial", &lower_draw<Row::kBinomial, 2>},
          {"poisson", &lower_draw<Row::kPoisson, 1>},
          {"uniform", &lower_torch_uniform}};
}

}  // namespace aleator::internal
