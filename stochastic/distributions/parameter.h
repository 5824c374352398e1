// A distribution's argument that may be a tensor or a number, as in `Normal(loc, 1.0)`. A number
// takes the dtype and device of the tensors beside it, or else torch's defaults.
#pragma once

#include <ATen/core/Tensor.h>

#include <variant>

namespace aleator {

class Parameter {
 public:
  Parameter(at::Tensor tensor) : value_(std::move(tensor)) {}
  Parameter(double number) : value_(number) {}

  // Null for a number.
  const at::Tensor* tensor() const { return std::get_if<at::Tensor>(&value_); }
  double number() const { return std::get<double>(value_); }

 private:
  std::variant<at::Tensor, double> value_;
};

}  // namespace aleator
