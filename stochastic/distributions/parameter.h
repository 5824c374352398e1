// The type of an argument that may be a tensor or a number.
#pragma once

#include <ATen/core/Tensor.h>

#include <variant>

namespace aleator {

// An argument of a distribution or a transform that may be a tensor or a number, as in
// `Normal(loc, 1.0)`. Both convert to it implicitly. A number takes the dtype and device of the
// tensors beside it, or else torch's defaults.
class Parameter {
 public:
  // Holds a tensor.
  Parameter(at::Tensor tensor) : value_(std::move(tensor)) {}
  // Holds a number.
  Parameter(double number) : value_(number) {}

  // The tensor, or null if this is a number.
  const at::Tensor* tensor() const { return std::get_if<at::Tensor>(&value_); }
  // The number. Throws `std::bad_variant_access` if this is a tensor.
  double number() const { return std::get<double>(value_); }

 private:
  std::variant<at::Tensor, double> value_;
};

}  // namespace aleator
