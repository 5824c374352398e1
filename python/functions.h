// What pybind11 knows of a bound function. That is private to it, so each use has a test.
#pragma once

#include "python/bindings.h"

namespace aleator::python {

// Null unless pybind11 made the function or method.
py::detail::function_record* record_of(py::handle method);

void bind_functions(py::module_& module);

}  // namespace aleator::python
