// Calls a compiled step of Python's without a detour through Python.
#pragma once

#include "python/bindings.h"

namespace aleator::python {

// `step` is an `aleator.CompiledStep`, and the inputs are plain tensors.
at::Tensor run_compiled(py::handle step, const std::vector<at::Tensor>& inputs);

}  // namespace aleator::python
