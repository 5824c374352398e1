// The table of elementwise loops. Each formula is libtorch's own, NaN and all.
#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_split.h>

#include <cmath>
#include <tuple>
#include <vector>

#include "aleator/dispatch/program/internal/native/loops.h"

namespace aleator::internal {
namespace {

template <class Formula, class Result, class... Operands>
struct Each {
  template <size_t... kPlaces>
  static void strided(const Loop& loop, std::index_sequence<kPlaces...> /*places*/) {
    auto* result = reinterpret_cast<Result*>(loop.data[0]);
    const std::tuple operands(reinterpret_cast<const Operands*>(loop.data[kPlaces + 1])...);
    const std::array<int32_t, 4> strides = loop.strides;
    for (int64_t i = 0, count = loop.count; i < count; ++i) {
      result[i * strides[0]] = Formula()(std::get<kPlaces>(operands)[i * strides[kPlaces + 1]]...);
    }
  }

  // A block is computed before it is stored, so that the compiler may use vector instructions.
  template <size_t kScalars, size_t... kPlaces>
  static void dense(const Loop& loop, std::index_sequence<kPlaces...> /*places*/) {
    constexpr int64_t kBlock = 4;
    auto* result = reinterpret_cast<Result*>(loop.data[0]);
    const std::tuple operands(reinterpret_cast<const Operands*>(loop.data[kPlaces + 1])...);
    const auto at = [&](int64_t i) -> Result {
      return Formula()(std::get<kPlaces>(operands)[(kScalars >> kPlaces) % 2 == 1 ? 0 : i]...);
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
  static constexpr Elementwise::Kernels kernels() {
    Elementwise::Kernels all{
        [](const Loop& loop) { strided(loop, std::index_sequence_for<Operands...>()); }};
    if constexpr (kHasDense) {
      all.dense = {dense_kernel<0>(), dense_kernel<1>(), dense_kernel<2>(), nullptr,
                   dense_kernel<4>(), nullptr,           dense_kernel<6>(), nullptr};
    }
    return all;
  }
};

// The types that a formula is for, as bits in the order of `loop_type`.
enum Types : uint8_t { kBools = 1, kReals = 12, kNumbers = 14, kAll = 15, kCostly = 16 + kReals };

template <class Formula, class T, int kCondition, bool kHasDense, size_t... kPlaces>
constexpr auto kernels_for(std::index_sequence<kPlaces...> /*places*/) {
  using Result =
      std::invoke_result_t<Formula,
                           std::conditional_t<static_cast<int>(kPlaces) == kCondition, bool, T>...>;
  return std::pair(Each<Formula, Result,
                        std::conditional_t<static_cast<int>(kPlaces) == kCondition, bool,
                                           T>...>::template kernels<kHasDense>(),
                   std::is_same_v<Result, bool>);
}

template <int kArity, Types kTypes, int kCondition = -1, class Formula>
Elementwise entry(std::string_view names, Formula /*formula*/) {
  Elementwise made{names, kArity, kCondition, false, kTypes == kCostly};
  const auto add = [&]<class T, int kPlace>() {
    if constexpr ((kTypes >> kPlace) % 2 == 1) {
      constexpr bool kHasDense = kTypes != kCostly && (kTypes == kBools || kPlace >= 2);
      std::tie(made.kernels[kPlace], made.gives_bool) =
          kernels_for<Formula, T, kCondition, kHasDense>(std::make_index_sequence<kArity>());
    }
  };
  add.template operator()<bool, 0>();
  add.template operator()<int64_t, 1>();
  add.template operator()<float, 2>();
  add.template operator()<double, 3>();
  return made;
}

// These two give NaN if either operand is.
constexpr auto kLarger = [](auto a, auto b) { return (a > b) | std::isnan(a) ? a : b; };
constexpr auto kSmaller = [](auto a, auto b) { return (a < b) | std::isnan(a) ? a : b; };

std::vector<Elementwise> elementwise_table() {
  return {
      entry<1, kNumbers>("neg", [](auto x) { return -x; }),
      entry<1, kNumbers>("abs", [](auto x) { return std::abs(x); }),
      entry<1, kNumbers>("sgn sign", []<class T>(T x) -> T { return (x > 0) - (x < 0); }),
      entry<1, kNumbers>("relu", []<class T>(T x) { return kLarger(x, T{0}); }),
      entry<1, kReals>("reciprocal", [](auto x) { return 1 / x; }),
      entry<1, kReals>("isnan", [](auto x) { return std::isnan(x); }),
      entry<1, kBools>("logical_not", [](bool x) { return !x; }),
      entry<1, kCostly>("floor", [](auto x) { return std::floor(x); }),
      entry<1, kCostly>("sqrt", [](auto x) { return std::sqrt(x); }),
      entry<1, kCostly>("exp", [](auto x) { return std::exp(x); }),
      entry<1, kCostly>("expm1", [](auto x) { return std::expm1(x); }),
      entry<1, kCostly>("log", [](auto x) { return std::log(x); }),
      entry<1, kCostly>("log1p", [](auto x) { return std::log1p(x); }),
      entry<1, kCostly>("lgamma", [](auto x) { return std::lgamma(x); }),
      entry<1, kCostly>("sin", [](auto x) { return std::sin(x); }),
      entry<1, kCostly>("cos", [](auto x) { return std::cos(x); }),
      entry<1, kCostly>("tanh", [](auto x) { return std::tanh(x); }),
      entry<1, kCostly>("sigmoid", [](auto x) { return 1 / (1 + std::exp(-x)); }),
      entry<2, kCostly>("pow", [](auto x, auto y) { return std::pow(x, y); }),
      entry<2, kNumbers>("add", [](auto a, auto b) { return a + b; }),
      entry<2, kNumbers>("sub", [](auto a, auto b) { return a - b; }),
      entry<2, kNumbers>("rsub", [](auto a, auto b) { return b - a; }),
      entry<2, kNumbers>("mul", [](auto a, auto b) { return a * b; }),
      entry<2, kReals>("div", [](auto a, auto b) { return a / b; }),
      entry<2, kNumbers>("maximum clamp_min", kLarger),
      entry<2, kNumbers>("minimum clamp_max", kSmaller),
      entry<2, kAll>("eq", [](auto a, auto b) { return a == b; }),
      entry<2, kAll>("ne", [](auto a, auto b) { return a != b; }),
      entry<2, kAll>("lt", [](auto a, auto b) { return a < b; }),
      entry<2, kAll>("le", [](auto a, auto b) { return a <= b; }),
      entry<2, kAll>("gt", [](auto a, auto b) { return a > b; }),
      entry<2, kAll>("ge", [](auto a, auto b) { return a >= b; }),
      entry<2, kBools>("logical_and bitwise_and", [](bool a, bool b) -> bool { return a & b; }),
      entry<2, kBools>("logical_or bitwise_or", [](bool a, bool b) -> bool { return a | b; }),
      entry<2, kBools>("logical_xor", [](bool a, bool b) { return a != b; }),
      entry<2, kReals>("tanh_backward", [](auto g, auto y) { return g * (1 - y * y); }),
      entry<2, kReals>("sigmoid_backward", [](auto g, auto y) { return g * (1 - y) * y; }),
      entry<3, kNumbers>("add", [](auto a, auto b, auto alpha) { return a + alpha * b; }),
      entry<3, kNumbers>("sub", [](auto a, auto b, auto alpha) { return a - alpha * b; }),
      entry<3, kNumbers>("rsub", [](auto a, auto b, auto alpha) { return b - alpha * a; }),
      entry<3, kReals>("addcmul", [](auto a, auto b, auto c) { return a + b * c; }),
      entry<3, kNumbers>("clamp",
                         [](auto x, auto a, auto b) { return kSmaller(kLarger(x, a), b); }),
      entry<3, kAll, 0>("where", [](bool holds, auto a, auto b) { return holds ? a : b; }),
      entry<3, kAll, 1>("masked_fill", [](auto a, bool holds, auto b) { return holds ? b : a; }),
      entry<3, kReals>("threshold_backward",
                       []<class T>(T g, T x, T limit) { return x <= limit ? T{0} : g; }),
      // The third operand is exp(-|x|).
      entry<3, kReals>("log_sigmoid_backward",
                       [](auto g, auto x, auto e) { return g * (x < 0 ? 1 : e) / (1 + e); }),
  };
}

template <class From>
Elementwise copying() {
  const auto to = []<class T>() {
    return Each<decltype([](From x) { return static_cast<T>(x); }), T,
                From>::template kernels<true>();
  };
  return {"",
          1,
          -1,
          false,
          false,
          {to.template operator()<bool>(), to.template operator()<int64_t>(),
           to.template operator()<float>(), to.template operator()<double>()}};
}

}  // namespace

int loop_type(at::ScalarType dtype) {
  constexpr std::array kTypes = {at::kBool, at::kLong, at::kFloat, at::kDouble};
  const auto* found = std::ranges::find(kTypes, dtype);
  return found == kTypes.end() ? -1 : static_cast<int>(found - kTypes.begin());
}

const Elementwise* find_elementwise(std::string_view name, int arity) {
  using Table = absl::flat_hash_map<std::pair<std::string, int>, Elementwise>;
  static const Table* const table = [] {
    auto* made = new Table();
    for (const Elementwise& one : elementwise_table()) {
      const std::vector<std::string> names = absl::StrSplit(std::string(one.names), ' ');
      for (const std::string& each : names) made->emplace(std::pair(each, one.arity), one);
    }
    return made;
  }();
  const auto found = table->find(std::pair(std::string(name), arity));
  return found == table->end() ? nullptr : &found->second;
}

const Elementwise& copying_from(at::ScalarType dtype) {
  static const std::array kCopies = {copying<bool>(), copying<int64_t>(), copying<float>(),
                                     copying<double>()};
  return kCopies.at(loop_type(dtype));
}

}  // namespace aleator::internal
