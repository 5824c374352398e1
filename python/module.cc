#include <torch/csrc/Exceptions.h>

#include "aleator/stochastic/distributions/validation.h"
#include "python/bindings.h"
#include "python/functions.h"

PYBIND11_MODULE(_C, module) {
  namespace python = aleator::python;
  // As torch raises them: RuntimeError and its kin, without a C++ backtrace.
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(std::move(error));
    } catch (const aleator::internal::InvalidArgument& invalid) {
      const py::object kind = py::module_::import("aleator._host").attr("InvalidArgument");
      PyErr_SetString(kind.ptr(), invalid.what_without_backtrace());
    } catch (const py::cast_error&) {
      // Its own words name a C++ type.
      PyErr_SetString(PyExc_RuntimeError,
                      "aleator: a function that you gave returned a value of the wrong type, or a "
                      "container that you gave holds one; where numbers are meant, give tensors");
    } catch (const c10::Error&) {
      torch::translate_exception_to_python(std::current_exception());
    } catch (const python_error&) {
      torch::translate_exception_to_python(std::current_exception());
    }
  });
  python::connect_host();
  python::bind_functions(module);
  python::bind_modes(module);
  python::bind_tracked(module);
  python::bind_packed(module);
  py::module_ distributions = module.def_submodule("distributions");
  python::bind_distributions(distributions);
  python::bind_estimator_interface(module);
  python::bind_estimators(module);
  python::bind_graph(module);
  python::bind_inference(module);
  python::bind_checker(module);
  python::bind_trace(module);
  python::bind_tools(module);
  python::bind_program(module);
  python::bind_compile(module);
  python::bind_code_log(module);
  python::bind_snapshot(module);
  python::bind_foreign(module);
  python::guard_classes(module);
  python::guard_classes(distributions);
}
