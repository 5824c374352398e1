// Handlers under Python's `with`.
#pragma once

#include "aleator/stochastic/graph.h"
#include "python/bindings.h"

namespace aleator::python {

// Binds the methods of the graph that switch one on.
void bind_handlers(py::module_& module, py::class_<Graph>& graph);

}  // namespace aleator::python
