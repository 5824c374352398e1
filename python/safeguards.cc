// Keeps any use from Python from ending the process, and lets the library talk to Python.
#include <ATen/SavedTensorHooks.h>
#include <torch/csrc/PyInterpreter.h>

#include <chrono>

#include "aleator/dispatch/internal/host.h"
#include "python/bindings.h"
#include "python/functions.h"
#include "python/user_line.h"

namespace aleator::python {
namespace {

// pybind11 passes None as a null `this`, unless the method names its arguments.
void refuse_none_as_self(py::handle method) {
  for (auto* record = record_of(method); record != nullptr; record = record->next) {
    if (record->is_method && record->args.empty()) {
      record->args.emplace_back(nullptr, nullptr, py::handle(), /*convert=*/true, /*none=*/false);
    }
  }
}

// Under Python 3.11 a Python subclass shows the collector its `__dict__`, and then pybind11 shows
// it again, so that no cycle through it is ever freed.
void show_dict_once([[maybe_unused]] py::handle type) {
#if PY_VERSION_HEX < 0x030C0000
  auto* kind = reinterpret_cast<PyTypeObject*>(type.ptr());
  if ((kind->tp_flags & Py_TPFLAGS_MANAGED_DICT) == 0 || kind->tp_dictoffset != 0) return;
  kind->tp_traverse = [](PyObject* self, visitproc visit, void* argument) {
    return Py_TYPE(self)->tp_dictoffset == 0
               ? py::detail::pybind11_traverse(self, visit, argument)
               : visit(reinterpret_cast<PyObject*>(Py_TYPE(self)), argument);
  };
#endif
}

void guard_class(py::handle type) {
  show_dict_once(type);
  // pybind11 calls this private hook to give raw memory to an object that `__init__` never ran on.
  py::detail::get_type_info(reinterpret_cast<PyTypeObject*>(type.ptr()))->operator_new =
      [](size_t /*bytes*/) -> void* {
    throw py::type_error(
        "this object was never initialised; make it by calling its class, and call "
        "super().__init__()");
  };
  for (const py::handle member : py::list(type.attr("__dict__").attr("values")())) {
    const bool is_property = PyObject_TypeCheck(member.ptr(), &PyProperty_Type) != 0;
    refuse_none_as_self(is_property ? py::object(member.attr("fget"))
                                    : py::reinterpret_borrow<py::object>(member));
  }
  // The protocols before 2 would call pybind11's base class, which aborts.
  type.attr("__reduce__") = py::cpp_function(
      [](const py::object& self) -> py::object {
        throw py::type_error(
            c10::str("cannot pickle or copy a '", Py_TYPE(self.ptr())->tp_name, "' object"));
      },
      py::is_method(type));
}

bool in_checkpoint() {
  const py::gil_scoped_acquire lock;
  const py::object is_checkpoint_hook =
      py::module_::import("aleator._torch_internals").attr("is_checkpoint_hook");
  for (auto hooks = at::SavedTensorDefaultHooks::get_tls_state().stack; !hooks.empty();
       hooks.pop()) {
    if (is_checkpoint_hook(py::handle(hooks.top().second.ptr(getPyInterpreter()))).cast<bool>())
      return true;
  }
  return false;
}

void check_signals() {
  // Taking Python's lock can mean a wait.
  thread_local std::chrono::steady_clock::time_point next;
  const auto now = std::chrono::steady_clock::now();
  if (now < next) return;
  next = now + std::chrono::milliseconds(50);
  const py::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

void guard_classes(py::handle scope) {
  for (const py::handle member : py::list(scope.attr("__dict__").attr("values")())) {
    if (PyType_Check(member.ptr()) == 0 ||
        py::detail::get_type_info(reinterpret_cast<PyTypeObject*>(member.ptr())) == nullptr) {
      continue;
    }
    guard_class(member);
    guard_classes(member);
  }
}

void connect_host() {
  internal::host = {.warn =
                        [](const std::string& message) {
                          const py::gil_scoped_acquire lock;
                          py::module_::import("aleator._host")
                              .attr("warn")(py::bytes(message).attr("decode")("utf-8", "replace"));
                        },
                    .check_interrupt = &check_signals,
                    .take_exception =
                        [] {
                          // torch leaves the error of a backward pass set.
                          const py::gil_scoped_acquire lock;
                          return PyErr_Occurred() != nullptr
                                     ? std::make_exception_ptr(py::error_already_set())
                                     : std::current_exception();
                        },
                    .is_interrupt =
                        [](const std::exception& error) {
                          const auto* raised = dynamic_cast<const py::error_already_set*>(&error);
                          const py::gil_scoped_acquire lock;
                          return raised != nullptr && !raised->matches(PyExc_Exception);
                        },
                    .wait =
                        [](c10::function_ref<void()> block) {
                          std::optional<py::gil_scoped_release> unlocked;
                          if (PyGILState_Check() != 0) unlocked.emplace();
                          block();
                        },
                    .in_checkpoint = &in_checkpoint,
                    .user_line = &user_line,
                    .calling_line = &calling_line,
                    .collect_garbage =
                        [] {
                          const py::gil_scoped_acquire lock;
                          py::module_::import("gc").attr("collect")();
                        }};
}

}  // namespace aleator::python
