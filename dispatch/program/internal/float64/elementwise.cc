#include <ATen/ScalarOps.h>
#include <ATen/native/TypeProperties.h>
#include <absl/container/flat_hash_map.h>

#include <cmath>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/float64/array.h"
#include "aleator/dispatch/program/internal/float64/operators.h"

namespace aleator::internal::float64 {
namespace {

// The dtype of a result: the operands' common one, a floating one, or bool. A comparison is made in
// the common one, and a logical operator on the values as they are.
enum class Gives : uint8_t { kCommon, kFloat, kComparison, kLogical };

struct Formula {
  size_t operands;
  Gives gives;
  double (*compute)(double x, double y);
};

const Formula* formula_for(std::string_view name) {
  using enum Gives;
#define ALEATOR_FORMULA(name, operands, gives, expression)                                      \
  {                                                                                             \
    #name, {                                                                                    \
      operands, gives, [](double x, [[maybe_unused]] double y) -> double { return expression; } \
    }                                                                                           \
  }
  static const absl::flat_hash_map<std::string_view, Formula> kFormulas = {
      ALEATOR_FORMULA(clone, 1, kCommon, x),
      ALEATOR_FORMULA(neg, 1, kCommon, -x),
      ALEATOR_FORMULA(abs, 1, kCommon, std::abs(x)),
      ALEATOR_FORMULA(square, 1, kCommon, std::pow(x, 2)),
      ALEATOR_FORMULA(relu, 1, kCommon, x < 0 ? 0 : x),
      ALEATOR_FORMULA(floor, 1, kCommon, std::floor(x)),
      ALEATOR_FORMULA(exp, 1, kFloat, std::exp(x)),
      ALEATOR_FORMULA(expm1, 1, kFloat, std::expm1(x)),
      ALEATOR_FORMULA(log, 1, kFloat, std::log(x)),
      ALEATOR_FORMULA(log1p, 1, kFloat, std::log1p(x)),
      ALEATOR_FORMULA(sqrt, 1, kFloat, std::sqrt(x)),
      ALEATOR_FORMULA(reciprocal, 1, kFloat, 1 / x),
      ALEATOR_FORMULA(sin, 1, kFloat, std::sin(x)),
      ALEATOR_FORMULA(cos, 1, kFloat, std::cos(x)),
      ALEATOR_FORMULA(tanh, 1, kFloat, std::tanh(x)),
      ALEATOR_FORMULA(sigmoid, 1, kFloat, 1 / (1 + std::exp(-x))),
      ALEATOR_FORMULA(logical_not, 1, kLogical, x == 0),
      ALEATOR_FORMULA(add, 2, kCommon, x + y),
      ALEATOR_FORMULA(sub, 2, kCommon, x - y),
      ALEATOR_FORMULA(rsub, 2, kCommon, y - x),
      ALEATOR_FORMULA(mul, 2, kCommon, (x * y)),
      ALEATOR_FORMULA(div, 2, kFloat, x / y),
      ALEATOR_FORMULA(pow, 2, kCommon, std::pow(x, y)),
      ALEATOR_FORMULA(maximum, 2, kCommon, x > y || std::isnan(x) ? x : y),
      ALEATOR_FORMULA(minimum, 2, kCommon, x < y || std::isnan(x) ? x : y),
      ALEATOR_FORMULA(eq, 2, kComparison, x == y),
      ALEATOR_FORMULA(ne, 2, kComparison, x != y),
      ALEATOR_FORMULA(lt, 2, kComparison, x < y),
      ALEATOR_FORMULA(le, 2, kComparison, x <= y),
      ALEATOR_FORMULA(gt, 2, kComparison, x > y),
      ALEATOR_FORMULA(ge, 2, kComparison, x >= y),
      ALEATOR_FORMULA(logical_and, 2, kLogical, x != 0 && y != 0),
      ALEATOR_FORMULA(logical_or, 2, kLogical, x != 0 || y != 0),
      ALEATOR_FORMULA(logical_xor, 2, kLogical, (x != 0) != (y != 0)),
  };
#undef ALEATOR_FORMULA
  const auto found = kFormulas.find(name);
  return found != kFormulas.end() ? &found->second : nullptr;
}

at::Tensor as_tensor(const c10::IValue& value) {
  if (value.isTensor()) return value.toTensor();
  TORCH_CHECK(!value.isComplexDouble(), "Float64Backend: it has no complex numbers");
  return at::native::wrapped_scalar_tensor(value.toScalar());
}

at::ScalarType common_dtype(const at::Tensor& a, const at::Tensor& b) {
  return at::native::result_type(
      at::native::update_result_type_state(b, at::native::update_result_type_state(a, {})));
}

bool is_given(const Call& call, std::string_view argument) {
  const c10::IValue* value = argument_named(call, argument);
  return value != nullptr && !value->isNone();
}

at::Tensor apply(const Call& call, std::string_view name, const Formula& formula) {
  at::Tensor a = as_tensor(call.arguments()[0]);
  const at::Tensor b = as_tensor(call.arguments()[formula.operands - 1]);
  const Shape shape = broadcast(a.sizes(), b.sizes());
  Array x = expanded(read(a), shape);
  Array y = expanded(read(b), shape);
  at::ScalarType dtype = common_dtype(a, b);
  if (is_given(call, "alpha")) {
    const double alpha = argument_named(call, "alpha")->toScalar().toDouble();
    for (double& value : name == "rsub" ? x.data : y.data) check_exact(value *= alpha, dtype);
  }
  // So that a float's 0.1 is not greater than the number 0.1, and a byte's -1 is 255.
  const bool rounds_first =
      formula.gives == Gives::kComparison || name == "maximum" || name == "minimum";
  for (size_t i = 0; i < x.data.size(); ++i) {
    x.data[i] = rounds_first ? formula.compute(rounded(x.data[i], dtype), rounded(y.data[i], dtype))
                             : formula.compute(x.data[i], y.data[i]);
  }
  if (formula.gives == Gives::kComparison || formula.gives == Gives::kLogical) dtype = at::kBool;
  if (formula.gives == Gives::kFloat && !c10::isFloatingType(dtype)) {
    dtype = c10::get_default_dtype_as_scalartype();
  }
  if (dtype == at::kBool && name == "square") dtype = at::kLong;
  if (!call.writes(0)) return tensor_of(x, dtype, {a, b});
  TORCH_CHECK(c10::canCast(dtype, a.scalar_type()), "Float64Backend: ", call.name(),
              " cannot write a result of ", dtype, " to a tensor of ", a.scalar_type());
  write(x, a);
  return a;
}

at::Tensor select_where(c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor a = as_tensor(arguments[1]);
  const at::Tensor b = as_tensor(arguments[2]);
  const at::Tensor& condition = arguments[0].toTensor();
  const Shape shape = broadcast(condition.sizes(), broadcast(a.sizes(), b.sizes()));
  Array chosen = expanded(read(condition), shape);
  const Array x = expanded(read(a), shape);
  const Array y = expanded(read(b), shape);
  for (size_t i = 0; i < x.data.size(); ++i)
    chosen.data[i] = chosen.data[i] != 0 ? x.data[i] : y.data[i];
  return tensor_of(chosen, common_dtype(a, b), {condition, a, b});
}

c10::IValue only_value(const at::Tensor& tensor, bool as_truth) {
  TORCH_CHECK(tensor.numel() == 1, "Float64Backend: cannot read ", tensor.numel(),
              " values as one");
  const double value = read(tensor).data[0];
  if (as_truth || tensor.scalar_type() == at::kBool) return value != 0;
  return tensor.is_floating_point() ? c10::IValue(value) : static_cast<int64_t>(value);
}

}  // namespace

std::optional<c10::IValue> elementwise(const Call& call) {
  std::string_view name = aten_name(call);
  const c10::ArrayRef<c10::IValue> arguments = call.arguments();
  if (is_given(call, "out") || is_given(call, "rounding_mode") || is_given(call, "memory_format")) {
    return std::nullopt;
  }
  if (name == "where" && arguments.size() == 3) return select_where(arguments);
  if (name == "item" || name == "is_nonzero")
    return only_value(arguments[0].toTensor(), name != "item");
  if (name == "copy_" || name == "fill_" || name == "zero_") {
    write(name == "zero_" ? Array{{}, {0}} : read(as_tensor(arguments[1])),
          arguments[0].toTensor());
    return arguments[0];
  }
  if (name == "to" && argument_named(call, "dtype") != nullptr) {
    const at::Tensor& self = arguments[0].toTensor();
    if (is_given(call, "device") && !argument_named(call, "device")->toDevice().is_cpu()) return {};
    const at::ScalarType dtype = is_given(call, "dtype")
                                     ? argument_named(call, "dtype")->toScalarType()
                                     : self.scalar_type();
    const bool same = dtype == self.scalar_type() && !argument_named(call, "copy")->toBool();
    return same ? self : tensor_of(read(self), dtype, self);
  }
  if (name.ends_with('_')) name.remove_suffix(1);
  const Formula* formula = formula_for(name);
  if (formula == nullptr) return std::nullopt;
  return apply(call, name, *formula);
}

}  // namespace aleator::internal::float64
