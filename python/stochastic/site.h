// A `Site`, and the functions of credits, as Python sees them.
#pragma once

#include <pybind11/functional.h>

#include "aleator/stochastic/estimator.h"
#include "python/held.h"

namespace aleator::python {

// Python may keep it for longer than the site lives.
struct SiteHandle {
  const Site* operator->() const {
    TORCH_CHECK(site != nullptr, "Site: it is valid only during draw(); take what the correction ",
                "needs from it beforehand");
    return site;
  }
  const Site& operator*() const { return *operator->(); }
  const Site* site;
};

// Calls `use` with a handle that expires when it returns.
py::object with_handle(const Site& site, c10::function_ref<py::object(const py::object&)> use);

// A correction or a baseline. Null stays null.
using OfCredits = std::optional<py::function>;
decltype(Draw::correction) from_python(const OfCredits& function);

void bind_site(py::module_& module);
void bind_estimator_tools(py::module_& module);

}  // namespace aleator::python
