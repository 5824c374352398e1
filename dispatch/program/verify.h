// Runs two functions on the same inputs, and reports where they first differ.
#pragma once

#include <optional>

#include "aleator/dispatch/program/backend.h"

namespace aleator {

// How closely results must agree. Two floats agree if `|a - b| <= atol + rtol * |b|`. NaN agrees
// with NaN alone, and an infinity with itself. Integers, bools, shapes and dtypes must be equal.
struct Tolerance {
  // The relative tolerance.
  double rtol = 1e-5;
  // The absolute tolerance.
  double atol = 1e-8;
};

// The result of a comparison.
struct Verdict {
  // Whether the outputs, and the inputs afterwards, agree. If either function has a back end of its
  // own, so must every call, for as long as the two make the same calls.
  bool agree = true;
  // The first call that differs, counting from 0. There is none if the two part ways without one,
  // as when a function is not made of torch's operators.
  std::optional<int64_t> call;
  // The first function's operator at that call.
  std::string name;
  // What differs, in words.
  std::string message = "they agree";

  // Returns `agree`.
  explicit operator bool() const { return agree; }
};

// Prints the verdict's `message`.
std::ostream& operator<<(std::ostream& out, const Verdict& verdict);

// Runs `a` and `b` on `inputs`, and compares them to within `tolerance`.
//
//   Verdict verdict = verify(program, with_backend(Float64Backend(), program), inputs);
//   if (!verdict) std::cerr << verdict;
//
// Each function gets its own copy of the inputs and the same state of the default CPU generator,
// and runs with gradients off. It is for tests: it keeps a copy of every result of `a`. Throws if a
// function is null, an input is undefined, or a tolerance is negative or NaN.
[[nodiscard]] Verdict verify(const TensorFunction& a, const TensorFunction& b,
                             const std::vector<at::Tensor>& inputs, Tolerance tolerance = {});

}  // namespace aleator
