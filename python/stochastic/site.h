// A `Site`, and the functions of credits, as Python sees them.
#pragma once

#include <pybind11/functional.h>

#include "aleator/stochastic/estimator.h"
#include "python/held.h"

namespace aleator::python {

// Python may keep it for longer than its call lasts.
struct SiteHandle {
  const Site* operator->() const {
    TORCH_CHECK(
        *is_valid,
        "Site: it is valid only during draw() or handle(); take what you need from it beforehand");
    return &site;
  }
  const Site& operator*() const { return *operator->(); }

  Site site;
  std::shared_ptr<bool> is_valid = std::make_shared<bool>(true);
  // What the site refers to, if `replace` gave it that.
  std::shared_ptr<const Distribution> distribution;
  py::object estimator;
};

// Calls `use` with a handle that expires when it returns.
py::object with_handle(const Site& site, c10::function_ref<py::object(const py::object&)> use);

// A correction or a guess. Null stays null.
using OfCredits = std::optional<py::function>;
decltype(Draw::correction) from_python(const OfCredits& function);

// From None, a function of credits, an `AdvantageRule` or an `Estimate`.
Estimate estimate_from(const py::object& given, std::string_view role);

void bind_site(py::module_& module);
void bind_estimator_tools(py::module_& module);
void bind_advantages(py::module_& module);

}  // namespace aleator::python
