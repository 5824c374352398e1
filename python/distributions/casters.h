// How distributions' arguments cross from Python.
#pragma once

#include <torch/csrc/autograd/python_variable.h>

#include "aleator/stochastic/distributions/parameter.h"
#include "aleator/stochastic/distributions/transforms.h"
#include "python/bindings.h"

namespace pybind11::detail {

template <>
struct type_caster<aleator::Parameter> {
  static constexpr auto name = const_name("torch.Tensor | float");
  template <class>
  using cast_op_type = const aleator::Parameter&;

  bool load(handle source, bool /*convert*/) {
    make_caster<double> number;
    if (THPVariable_Check(source.ptr())) {
      value = THPVariable_Unpack(source.ptr());
    } else if (number.load(source, /*convert=*/true)) {
      value = static_cast<double>(number);
    }
    return value.has_value();
  }
  operator const aleator::Parameter&() const { return *value; }

  std::optional<aleator::Parameter> value;
};

}  // namespace pybind11::detail

namespace aleator::python {

template <class Base>
using Held = std::shared_ptr<Base>;

// Python has no const.
template <class Base>
Held<Base> held(const internal::Shared<Base>& shared) {
  return std::const_pointer_cast<Base>(shared.pointer());
}

inline py::object as_size(at::IntArrayRef shape) {
  return py::module_::import("torch").attr("Size")(shape.vec());
}

// For a distribution that is made without `validate_args`.
inline constinit std::atomic<bool> validates_by_default = true;

// One transform, or several.
using Transforms = std::variant<std::vector<Held<Transform>>, Held<Transform>>;
std::vector<AnyTransform> from_python(const Transforms& transforms);
std::vector<Held<Transform>> to_python(const std::vector<AnyTransform>& transforms);

void bind_transforms(py::module_& module);
void bind_families(py::module_& module);

}  // namespace aleator::python
