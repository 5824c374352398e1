// A distribution's argument that may be a tensor or a number, as in `Normal(loc, 1.0)`.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/scalar_tensor.h>

#include <variant>

namespace aleator {

class Parameter {
 public:
  Parameter(at::Tensor tensor) : value_(std::move(tensor)) {}
  Parameter(double number) : value_(number) {}

  // A number takes the dtype and device of `sibling`, if that is a floating-point tensor.
  at::Tensor beside(const Parameter& sibling) const {
    if (const auto* tensor = std::get_if<at::Tensor>(&value_)) return *tensor;
    const auto* other = std::get_if<at::Tensor>(&sibling.value_);
    const bool follow = other != nullptr && other->defined() && other->is_floating_point();
    return at::scalar_tensor(std::get<double>(value_),
                             follow ? other->options() : at::TensorOptions());
  }

 private:
  std::variant<at::Tensor, double> value_;
};

}  // namespace aleator
