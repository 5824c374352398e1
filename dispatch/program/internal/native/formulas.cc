// The table of elementwise formulas. Each agrees with libtorch on NaN, infinities and signs of 0.
#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_split.h>

#include <tuple>
#include <vector>

#include "aleator/dispatch/kernels/internal/functions.h"
#include "aleator/dispatch/program/internal/native/loops.h"

namespace aleator::internal {
namespace {

template <class Function, class Result, class... Operands>
struct Each {
  template <size_t... kPlaces>
  static void strided(const Loop& loop, std::index_sequence<kPlaces...> /*places*/) {
    auto* result = reinterpret_cast<Result*>(loop.data[0]);
    const std::tuple operands(reinterpret_cast<const Operands*>(loop.data[kPlaces + 1])...);
    const std::array<int32_t, 4> strides = loop.strides;
    for (int64_t i = 0, count = loop.count; i < count; ++i) {
      result[i * strides[0]] = Function()(std::get<kPlaces>(operands)[i * strides[kPlaces + 1]]...);
    }
  }

  // A block is computed before it is stored, so that the compiler may use vector instructions.
  template <size_t kScalars, size_t... kPlaces>
  static void dense(const Loop& loop, std::index_sequence<kPlaces...> /*places*/) {
    constexpr int64_t kBlock = 4;
    auto* result = reinterpret_cast<Result*>(loop.data[0]);
    const std::tuple operands(reinterpret_cast<const Operands*>(loop.data[kPlaces + 1])...);
    const auto at = [&](int64_t i) -> Result {
      return Function()(std::get<kPlaces>(operands)[(kScalars >> kPlaces) % 2 == 1 ? 0 : i]...);
    };
    const int64_t count = loop.count;
    int64_t i = 0;
    for (; i + kBlock <= count; i += kBlock) {
      std::array<Result, kBlock> block;
      for (int64_t k = 0; k < kBlock; ++k) block[k] = at(i + k);
      for (int64_t k = 0; k < kBlock; ++k) result[i + k] = block[k];
    }
    for (; i < count; ++i) result[i] = at(i);
  }

  template <size_t kScalars>
  static constexpr Kernel dense_kernel() {
    if constexpr (kScalars >= size_t{1} << sizeof...(Operands)) {
      return nullptr;
    } else {
      return
          [](const Loop& loop) { dense<kScalars>(loop, std::index_sequence_for<Operands...>()); };
    }
  }

  template <bool kHasDense>
  static constexpr Formula::Kernels kernels() {
    Formula::Kernels all{
        [](const Loop& loop) { strided(loop, std::index_sequence_for<Operands...>()); }};
    if constexpr (kHasDense) {
      all.dense = {dense_kernel<0>(), dense_kernel<1>(), dense_kernel<2>(), nullptr,
                   dense_kernel<4>(), nullptr,           dense_kernel<6>(), nullptr};
    }
    return all;
  }
};

// The types that a formula is for, as bits in the order of `loop_type`; and above them, its cost.
enum Types : uint8_t {
  kBools = 1,
  kReals = 12,
  kNumbers = 14,
  kAll = 15,
  kCostly = 16 + kReals,
  kByLane = 32 + kReals
};

template <class Function, class T, int kCondition, bool kHasDense, size_t... kPlaces>
constexpr auto kernels_for(std::index_sequence<kPlaces...> /*places*/) {
  using Found =
      std::invoke_result_t<Function,
                           std::conditional_t<static_cast<int>(kPlaces) == kCondition, bool, T>...>;
  using Result = std::conditional_t<std::is_same_v<Found, bool>, bool, T>;
  return std::pair(Each<Function, Result,
                        std::conditional_t<static_cast<int>(kPlaces) == kCondition, bool,
                                           T>...>::template kernels<kHasDense>(),
                   std::is_same_v<Result, bool>);
}

template <int kArity, Types kTypes, int kCondition, class Function>
Formula entry(std::string_view names, std::string_view text, Function /*function*/) {
  Formula made{names, text, kArity, kCondition, false, static_cast<Formula::Cost>(kTypes / 16)};
  const auto add = [&]<class T, int kPlace>() {
    if constexpr ((kTypes >> kPlace) % 2 == 1) {
      constexpr bool kHasDense = kTypes <= kAll && (kTypes == kBools || kPlace >= 2);
      std::tie(made.kernels[kPlace], made.gives_bool) =
          kernels_for<Function, T, kCondition, kHasDense>(std::make_index_sequence<kArity>());
    }
  };
  add.template operator()<bool, 0>();
  add.template operator()<int64_t, 1>();
  add.template operator()<float, 2>();
  add.template operator()<double, 3>();
  return made;
}

template <class From>
Formula conversion() {
  const auto to = []<class T>() {
    return Each<decltype([](From x) { return static_cast<T>(x); }), T,
                From>::template kernels<true>();
  };
  return {.arity = 1,
          .condition = -1,
          .kernels = {to.template operator()<bool>(), to.template operator()<int64_t>(),
                      to.template operator()<float>(), to.template operator()<double>()}};
}

}  // namespace

namespace primitives {
namespace {

// Each formula is written once, and becomes both loops and text.
#define UNARY(types, names, ...) \
  entry<1, types, -1>(names, #__VA_ARGS__, [](auto a) { return __VA_ARGS__; })
#define BINARY(types, names, ...) \
  entry<2, types, -1>(names, #__VA_ARGS__, [](auto a, auto b) { return __VA_ARGS__; })
#define TERNARY(types, condition, names, ...)     \
  entry<3, types, condition>(names, #__VA_ARGS__, \
                             [](auto a, auto b, auto c) { return __VA_ARGS__; })

std::vector<Formula> formula_table() {
  return {
      UNARY(kNumbers, "neg", -a),
      UNARY(kNumbers, "abs", abs(a)),
      UNARY(kNumbers, "sgn sign",
            a > 0   ? like(a, 1)
            : a < 0 ? like(a, -1)
                    : like(a, 0)),
      UNARY(kNumbers, "relu", at_least(a, like(a, 0))),
      UNARY(kReals, "reciprocal", 1 / a),
      UNARY(kReals, "isnan", is_nan(a)),
      UNARY(kReals, "isinf", abs(a) == like(a, kInfinity)),
      UNARY(kBools, "logical_not bitwise_not", !a),
      UNARY(kReals, "round", round(a)),
      UNARY(kReals, "floor", floor(a)),
      UNARY(kReals, "ceil", -floor(-a)),
      UNARY(kReals, "trunc", with_sign_of(floor(abs(a)), a)),
      UNARY(kCostly, "sqrt", sqrt(a)),
      UNARY(kCostly, "rsqrt", 1 / sqrt(a)),
      UNARY(kCostly, "exp", exp(a)),
      UNARY(kCostly, "expm1", expm1(a)),
      UNARY(kCostly, "log", log(a)),
      UNARY(kCostly, "log1p", log1p(a)),
      UNARY(kCostly, "sin", sine<0>(a)),
      UNARY(kCostly, "cos", sine<1>(a)),
      UNARY(kCostly, "tanh", tanh(a)),
      UNARY(kCostly, "sigmoid", 1 / (1 + exp(-a))),
      UNARY(kCostly, "logit", log(a / (1 - a))),
      UNARY(kByLane, "lgamma", __builtin_lgamma(a)),
      UNARY(kByLane, "erf", __builtin_erf(a)),
      BINARY(kByLane, "pow", __builtin_pow(a, b)),
      BINARY(kNumbers, "add", a + b),
      BINARY(kNumbers, "sub", a - b),
      BINARY(kNumbers, "rsub", b - a),
      BINARY(kNumbers, "mul", a * b),
      BINARY(kReals, "div", a / b),
      BINARY(kNumbers, "maximum clamp_min", larger(a, b)),
      BINARY(kNumbers, "minimum clamp_max", smaller(a, b)),
      BINARY(kAll, "eq", a == b),
      BINARY(kAll, "ne", a != b),
      BINARY(kNumbers, "lt", a < b),
      BINARY(kNumbers, "le", a <= b),
      BINARY(kNumbers, "gt", a > b),
      BINARY(kNumbers, "ge", a >= b),
      BINARY(kBools, "logical_and bitwise_and mul minimum", a & b),
      BINARY(kBools, "logical_or bitwise_or add maximum", a | b),
      BINARY(kBools, "logical_xor bitwise_xor", a ^ b),
      BINARY(kCostly, "xlogy", (a == 0) & !is_nan(b) ? like(a, 0) : a * log(b)),
      BINARY(
          kCostly, "logaddexp",
          (a == b) & (abs(a) == like(a, kInfinity)) ? a : larger(a, b) + log1p(exp(-abs(a - b)))),
      BINARY(kReals, "leaky_relu", a > 0 ? a : a * b),
      BINARY(kReals, "tanh_backward", a * (1 - b * b)),
      BINARY(kReals, "sigmoid_backward", a * (1 - b) * b),
      // `b` is exp(-|a|).
      BINARY(kReals, "log_sigmoid_derivative", (a < 0 ? like(a, 1) : b) / (1 + b)),
      TERNARY(kNumbers, -1, "add", a + c * b),
      TERNARY(kNumbers, -1, "sub", a - c * b),
      TERNARY(kNumbers, -1, "rsub", b - c * a),
      TERNARY(kReals, -1, "addcmul", a + b * c),
      TERNARY(kReals, -1, "addcdiv", a + b / c),
      TERNARY(kReals, -1, "lerp", abs(c) < like(c, 0.5) ? a + c * (b - a) : b - (b - a) * (1 - c)),
      TERNARY(kNumbers, -1, "clamp", smaller(larger(a, b), c)),
      TERNARY(kAll, 0, "where", a ? b : c),
      TERNARY(kAll, 1, "masked_fill", b ? c : a),
      TERNARY(kReals, -1, "threshold", a <= b ? c : a),
      TERNARY(kReals, -1, "threshold_backward", b <= c ? like(a, 0) : a),
      TERNARY(kCostly, -1, "softplus", a * b > c ? a : log1p(exp(a * b)) / b),
  };
}

#undef UNARY
#undef BINARY
#undef TERNARY

}  // namespace
}  // namespace primitives

int loop_type(at::ScalarType dtype) {
  constexpr std::array kTypes = {at::kBool, at::kLong, at::kFloat, at::kDouble};
  const auto* found = std::ranges::find(kTypes, dtype);
  return found == kTypes.end() ? -1 : static_cast<int>(found - kTypes.begin());
}

const Formula* find_formula(std::string_view name, int arity, at::ScalarType dtype) {
  using Table = absl::flat_hash_map<std::tuple<std::string_view, int, int>, const Formula*>;
  static const Table* const table = [] {
    auto* made = new Table();
    static const auto* const formulas = new std::vector(primitives::formula_table());
    for (const Formula& one : *formulas) {
      for (const absl::string_view each :
           absl::StrSplit(absl::string_view(one.names.data(), one.names.size()), ' ')) {
        for (int type = 0; type < std::ssize(one.kernels); ++type) {
          if (one.kernels.at(type).strided != nullptr)
            (*made)[{std::string_view(each.data(), each.size()), one.arity, type}] = &one;
        }
      }
    }
    return made;
  }();
  const auto found = table->find(std::tuple(name, arity, loop_type(dtype)));
  return found == table->end() ? nullptr : found->second;
}

const Formula& conversion_from(at::ScalarType dtype) {
  static const std::array kConversions = {conversion<bool>(), conversion<int64_t>(),
                                          conversion<float>(), conversion<double>()};
  return kConversions.at(loop_type(dtype));
}

}  // namespace aleator::internal
