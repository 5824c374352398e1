// The parts of the module `aleator._C`, and what they share.
#pragma once

#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <thread>

#include "aleator/dispatch/call.h"

namespace aleator::python {

// Lets the library warn, wait and be interrupted through Python.
void connect_host();
// Call it last, on a module.
void guard_classes(py::handle scope);
void bind_modes(py::module_& module);
void bind_tracked(py::module_& module);
void bind_packed(py::module_& module);
void bind_distributions(py::module_& module);
void bind_estimator_interface(py::module_& module);
void bind_estimators(py::module_& module);
void bind_graph(py::module_& module);
void bind_inference(py::module_& module);
void bind_checker(py::module_& module);
void bind_compile(py::module_& module);
void bind_code_log(py::module_& module);
void bind_snapshot(py::module_& module);
void bind_trace(py::module_& module);
void bind_tools(py::module_& module);
void bind_program(py::module_& module);
void bind_foreign(py::module_& module);

// Passes the call to a Python function, as a mode or a back end does.
Values call_handler(const py::object& handler, const Call& call, bool is_mode = false);

// A thread-local C++ scope under Python's `with`. One that is never left is leaked, because the
// garbage collector may run on another thread.
template <class Scope>
class Entered {
 public:
  template <class... Arguments>
  void enter(Arguments&&... arguments) {
    TORCH_CHECK(scope_ == nullptr, "with: this scope is already entered; make a new one");
    scope_ = new Scope(std::forward<Arguments>(arguments)...);
    thread_ = std::this_thread::get_id();
  }

  void exit() {
    TORCH_CHECK(scope_ != nullptr && thread_ == std::this_thread::get_id(),
                "with: a scope must be left once, on the thread that entered it");
    delete std::exchange(scope_, nullptr);
  }

  // Null outside the `with` block.
  const Scope* get() const { return scope_; }

 private:
  Scope* scope_ = nullptr;
  std::thread::id thread_;
};

template <class Scope, class Argument>
void bind_scope(py::module_& module, const char* name) {
  py::class_<Entered<Scope>>(module, name)
      .def(py::init<>())
      .def("enter", &Entered<Scope>::template enter<Argument>)
      .def("exit", &Entered<Scope>::exit);
}

}  // namespace aleator::python
