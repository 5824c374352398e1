// The loops that run a task without generated code. Each goes along one row of up to four arrays,
// the result first.
#pragma once

#include <c10/core/ScalarType.h>

#include <array>
#include <string_view>

namespace aleator::internal {

struct Loop;
using Kernel = void (*)(const Loop&);

// A kernel with its arguments. It fills one cache line.
struct Loop {
  Kernel run = nullptr;
  std::array<char*, 4> data{};
  // In elements.
  std::array<int32_t, 4> strides{};
  int32_t count = 0;
  // The length of the row that an index picks from, negated if the index may count from the end.
  int32_t extent = 0;
};

// What a loop throws where the step cannot go as it was recorded.
struct GuardFailed : std::exception {};

// Loops are for bool, int64, float32 and float64, in that order; -1 for any other dtype.
int loop_type(at::ScalarType dtype);

// An elementwise function, for loops and for generated code.
struct Formula {
  enum class Cost : uint8_t {
    kCheap,
    // libtorch's vectorised kernel beats its loop even on a few hundred elements.
    kCostly,
    // It calls the C library, so generated code too computes one lane at a time.
    kByLane
  };

  // Its operators, without "aten::" or an in-place form's underscore, with spaces between. Their
  // first `arity` arguments are the operands, and any others must have their defaults.
  std::string_view names;
  // C++ on the operands `a`, `b` and `c`, as in Note [Portable primitives]. Empty for a conversion.
  std::string_view text;
  int arity;
  // The operand that is always boolean, or -1.
  int condition;
  bool gives_bool;
  Cost cost;
  // By the type that it computes in: for any strides; and for strides of 1, but of 0 in the
  // operands whose bits are set in the index. Null where there is none.
  struct Kernels {
    Kernel strided = nullptr;
    std::array<Kernel, 8> dense{};
  };
  std::array<Kernels, 4> kernels;
};

// The one table. Null if it has none of that name and arity that computes in this dtype.
const Formula* find_formula(std::string_view name, int arity, at::ScalarType dtype);
// Its kernels are by the type of the result.
const Formula& conversion_from(at::ScalarType dtype);

enum class Row : uint8_t {
  // These reduce a row to one element.
  kSum,
  kMax,
  kMin,
  kArgmax,
  // Result, input.
  kCumsum,
  // Result, source, index; and target, source, index. The last stride is that of the indexed row.
  kGather,
  kScatterAdd,
  // Result, sorted row, values: how many of the row are at most each value.
  kUpperBound,
  // Result, key, and any parameters: Note [Noise from a counter].
  kUniform,
  kNormal,
  kBinomial,
  kPoisson,
  // The last array of these two is the generator. Result; and result, from, to, as torch draws.
  kKeys,
  kTorchUniform,
  // Booleans, which must all be true.
  kCheck,
};
// Null where there is none.
Kernel find_row(Row row, at::ScalarType dtype);

}  // namespace aleator::internal
