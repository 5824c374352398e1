// For an argument that is one scalar for each sample, and so may be given as a number.
#pragma once

#include <ATen/ops/scalar_tensor.h>
#include <torch/csrc/autograd/python_variable.h>

#include "python/bindings.h"

namespace aleator::python {

// Undefined for None. `role` is for errors, as in "Critic: value".
inline at::Tensor tensor_from(const py::object& given, std::string_view role) {
  if (THPVariable_Check(given.ptr())) return THPVariable_Unpack(given.ptr());
  if (given.is_none()) return {};
  if (py::isinstance<py::bool_>(given)) return at::scalar_tensor(given.cast<bool>(), at::kBool);
  if (py::isinstance(given, py::module_::import("numbers").attr("Real")))
    return at::scalar_tensor(given.cast<double>(), at::kDouble);
  TORCH_CHECK_TYPE(py::hasattr(given, "__array__"), role,
                   " must be a tensor or a number, but is a ", Py_TYPE(given.ptr())->tp_name);
  return py::module_::import("torch").attr("as_tensor")(given).cast<at::Tensor>();
}

// The same, for the value of a draw. A whole number stays whole, as an index needs.
inline at::Tensor value_from(const py::object& given, std::string_view role) {
  const bool is_whole = py::isinstance(given, py::module_::import("numbers").attr("Integral"));
  return is_whole ? at::scalar_tensor(given.cast<int64_t>(), at::kLong) : tensor_from(given, role);
}

}  // namespace aleator::python
