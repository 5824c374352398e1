// The modes that answer questions, the names of modules, and C++'s transforms.
#include <pybind11/functional.h>

#include "aleator/dispatch/trace/modes/find_nan.h"
#include "aleator/dispatch/trace/modes/flop_counter.h"
#include "aleator/dispatch/trace/module_names.h"
#include "aleator/wrapper/func/func.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

// Switches on a mode that Python holds.
struct HeldModeScope {
  explicit HeldModeScope(std::shared_ptr<Mode> held) : mode(std::move(held)), scope(*mode) {}
  std::shared_ptr<Mode> mode;
  ModeScope scope;
};

using TensorVector = std::vector<at::Tensor>;

// Each tensor is an argument of its own.
internal::FlatArguments as_arguments(const TensorVector& tensors) {
  internal::FlatArguments arguments;
  for (const at::Tensor& t : tensors) arguments.add({t}, arguments.count++);
  return arguments;
}

// Python has `torch.func`. These let the tests and benchmarks give both the same function.
void bind_function_transforms(py::module_& module) {
  using Function = std::function<TensorVector(const TensorVector&)>;
  module.def(
      "run_vmap",
      [](const Function& f, const TensorVector& tensors, const InDims& in_dims, int64_t out_dim) {
        return internal::run_vmap(f, as_arguments(tensors), in_dims, out_dim);
      },
      py::call_guard<py::gil_scoped_release>());
  module.def(
      "run_jacobian",
      [](const Function& f, const TensorVector& tensors, const std::vector<size_t>& chosen,
         bool of_scalar) {
        return internal::run_jacobian(f, as_arguments(tensors), chosen, of_scalar);
      },
      py::call_guard<py::gil_scoped_release>());
}

}  // namespace

void bind_tools(py::module_& module) {
  const py::class_<Mode, std::shared_ptr<Mode>> base(module, "NativeMode");
  py::class_<FindNaN, Mode, std::shared_ptr<FindNaN>>(module, "FindNaN").def(py::init<>());
  py::class_<FlopCounter, Mode, std::shared_ptr<FlopCounter>>(module, "FlopCounter")
      .def(py::init<>())
      .def_readonly("flops", &FlopCounter::flops)
      .def_readonly("bytes", &FlopCounter::bytes);
  bind_scope<HeldModeScope, const std::shared_ptr<Mode>&>(module, "NativeModeScope");
  bind_scope<ModuleScope, std::string>(module, "ModuleEntry");

  using Names = Entered<internal::TensorNames>;
  py::class_<Names>(module, "TensorNames")
      .def(py::init<>())
      .def("enter", &Names::enter<>)
      .def("exit", &Names::exit)
      .def("add", [](const Names& names, const at::Tensor& tensor, const std::string& owner,
                     const std::string& name, bool is_buffer) {
        TORCH_CHECK(names.get() != nullptr, "add: the names are not entered; enter them first");
        names.get()->add(tensor, owner, name, is_buffer);
      });
  bind_function_transforms(module);
}

}  // namespace aleator::python
