#include "aleator/dispatch/program/program.h"

#include <pybind11/stl/filesystem.h>

#include "aleator/dispatch/program/float64_backend.h"
#include "aleator/dispatch/program/verify.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

using Tensors = std::vector<at::Tensor>;

// In a class, so that it reaches `verify` with its back end still in sight. All that takes one runs
// under Python's lock.
struct Function {
  TensorFunction function;
};

}  // namespace

void bind_program(py::module_& module) {
  module.def("float64_backend",
             []() -> std::shared_ptr<Backend> { return std::make_shared<Float64Backend>(); });
  py::class_<Function>(module, "Function")
      .def(py::init([](const py::object& callable, const std::shared_ptr<Backend>& backend) {
        const TensorFunction function = [callable](const Tensors& inputs) {
          return callable(inputs).cast<Tensors>();
        };
        return Function{backend ? with_backend(backend, function) : function};
      }))
      .def("__call__", [](const Function& f, const Tensors& inputs) { return f.function(inputs); });

  const Program::LoadOptions defaults;
  module.attr("MAX_BYTES") = defaults.max_bytes;
  py::class_<Program>(module, "Code")
      .def_static("capture", [](const Function& f,
                                const Tensors& inputs) { return capture(f.function, inputs); })
      .def_static(
          "load",
          [](const std::filesystem::path& path, int64_t max_bytes, std::vector<std::string> allow) {
            return Program::load(path, {max_bytes, std::move(allow)});
          })
      .def("save", &Program::save)
      .def("__call__", &Program::operator(), py::call_guard<py::gil_scoped_release>())
      .def("without_dead_code", &Program::without_dead_code)
      .def("without_duplicates", &Program::without_duplicates)
      .def("operators", &Program::operators)
      .def("constants", &Program::constants)
      .def("listing", &Program::listing);

  py::class_<Verdict>(module, "Verdict")
      .def_readonly("agree", &Verdict::agree)
      .def_readonly("call", &Verdict::call)
      .def_readonly("name", &Verdict::name)
      .def_readonly("message", &Verdict::message)
      .def("__bool__", [](const Verdict& verdict) { return verdict.agree; })
      .def("__repr__", [](const Verdict& verdict) { return verdict.message; });
  module.def("verify",
             [](const Function& a, const Function& b, const Tensors& inputs, double rtol,
                double atol) { return verify(a.function, b.function, inputs, {rtol, atol}); });
}

}  // namespace aleator::python
