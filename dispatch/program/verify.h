// Runs two functions on the same inputs, and reports where they first differ.
//
//   Verdict verdict = verify(program, with_backend(Float64Backend(), program), inputs);
//   if (!verdict) std::cerr << verdict;
//
// Each gets its own copy of the inputs and the same state of the default CPU generator, and runs
// with gradients off. It is for tests: it keeps a copy of every result of the first function.
#pragma once

#include <optional>

#include "aleator/dispatch/program/backend.h"

namespace aleator {

// Two floats agree if |a - b| <= atol + rtol * |b|. NaN agrees with NaN alone, and an infinity
// with itself. Integers, bools, shapes and dtypes must be equal.
struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-8;
};

struct Verdict {
  // Whether the outputs, and the inputs afterwards, agree. If either function has a back end of its
  // own, so must every call, for as long as the two make the same calls.
  bool agree = true;
  // The first call that differs, counting from 0, and the first function's operator there. There is
  // none if the two part ways without one, as when a function is not made of torch's operators.
  std::optional<int64_t> call;
  std::string name;
  std::string message = "they agree";

  explicit operator bool() const { return agree; }
};

std::ostream& operator<<(std::ostream& out, const Verdict& verdict);

[[nodiscard]] Verdict verify(const TensorFunction& a, const TensorFunction& b,
                             const std::vector<at::Tensor>& inputs, Tolerance tolerance = {});

}  // namespace aleator
