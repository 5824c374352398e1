// Notes which Python code a step runs, and which objects its variables held.
#include <map>
#include <set>
#include <unordered_set>

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

template <class T>
py::object stolen(T* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(object));
}

// It is this thread's profile function while it lives, and passes each event on to any other.
class CodeLog {
 public:
  // `hidden` has the code whose calls are left out, each with whether the recorder must not see
  // them either.
  explicit CodeLog(py::dict hidden)
      : hidden_(std::move(hidden)),
        outer_(PyThreadState_Get()->c_profilefunc),
        outer_argument_(py::reinterpret_borrow<py::object>(PyThreadState_Get()->c_profileobj)) {
    PyEval_SetProfile(&on_event, capsule_.ptr());
  }
  ~CodeLog() {
    // A profiler that the step has started stays on.
    if (is_on()) PyEval_SetProfile(outer_, outer_argument_.ptr());
    PyCapsule_SetContext(capsule_.ptr(), capsule_.ptr());
  }
  CodeLog(const CodeLog&) = delete;
  CodeLog& operator=(const CodeLog&) = delete;

  bool is_on() const { return PyThreadState_Get()->c_profileobj == capsule_.ptr(); }

  py::tuple findings() const {
    py::list ran;
    for (const auto& [key, code] : ran_) {
      py::dict variables;
      for (const auto& [name, seen] : code.variables)
        variables[seen.name] = py::make_tuple(seen.addresses, seen.types);
      ran.append(py::make_tuple(code.code, code.globals, variables));
    }
    return py::make_tuple(ran, built_ins_, unrecorded_owners_);
  }

 private:
  // No reference to a value is kept, since that would keep the step's tensors alive.
  struct Variable {
    py::object name;
    std::unordered_set<uintptr_t> addresses;
    py::set types;
  };
  struct Ran {
    py::object code;
    py::object globals;
    std::map<PyObject*, Variable> variables;
  };
  struct Unrecorded {
    internal::BeneathAutograd no_recorder{nullptr};
    internal::ModesVisible no_modes{nullptr};
  };

  static int on_event(PyObject* capsule, PyFrameObject* frame, int event, PyObject* argument) {
    if (PyCapsule_GetContext(capsule) != nullptr) return 0;
    auto& log = *static_cast<CodeLog*>(PyCapsule_GetPointer(capsule, nullptr));
    try {
      log.note(frame, event, argument);
    } catch (py::error_already_set& error) {
      error.restore();
      return -1;
    }
    return log.outer_ != nullptr ? log.outer_(log.outer_argument_.ptr(), frame, event, argument)
                                 : 0;
  }

  void note(PyFrameObject* frame, int event, PyObject* argument) {
    if (hiding_ != nullptr) {
      if (event != PyTrace_RETURN || frame != hiding_) return;
      hiding_ = nullptr;
      unrecorded_.reset();
    } else if (event == PyTrace_C_CALL && PyCFunction_Check(argument) != 0) {
      note_built_in(*reinterpret_cast<PyCFunctionObject*>(argument));
    } else if (event == PyTrace_CALL || event == PyTrace_RETURN) {
      const py::object code = stolen(PyFrame_GetCode(frame));
      const py::object globals = stolen(PyFrame_GetGlobals(frame));
      const std::pair key(code.ptr(), globals.ptr());
      if (!ran_.contains(key) && event == PyTrace_CALL && hide(frame, code)) return;
      note_variables(frame, ran_.try_emplace(key, Ran{code, globals}).first->second);
    }
  }

  void note_built_in(const PyCFunctionObject& function) {
    PyObject* owner = function.m_self != nullptr ? function.m_self : Py_None;
    const py::handle type(reinterpret_cast<PyObject*>(Py_TYPE(owner)));
    if (known_built_ins_.emplace(function.m_ml, type.ptr()).second)
      built_ins_.append(py::make_tuple(type, function.m_ml->ml_name));
  }

  // An import happens only once, so what it reads is none of the step's state.
  bool hide(PyFrameObject* frame, const py::object& code) {
    const bool is_listed = hidden_.contains(code);
    if (!is_listed &&
        !code.attr("co_filename").attr("startswith")("<frozen importlib").cast<bool>())
      return false;
    hiding_ = frame;
    if (is_listed && hidden_[code].cast<bool>()) {
      unrecorded_owners_.append(stolen(PyFrame_GetLocals(frame))["self"]);
      unrecorded_.emplace();
    }
    return true;
  }

  static void note_variables(PyFrameObject* frame, Ran& ran) {
    if ((reinterpret_cast<PyCodeObject*>(ran.code.ptr())->co_flags & CO_OPTIMIZED) == 0) return;
    for (const py::handle item : stolen(PyMapping_Items(stolen(PyFrame_GetLocals(frame)).ptr()))) {
      PyObject* name = PyTuple_GET_ITEM(item.ptr(), 0);
      PyObject* value = PyTuple_GET_ITEM(item.ptr(), 1);
      Variable& seen = ran.variables[name];
      if (!seen.name) seen.name = py::reinterpret_borrow<py::object>(name);
      seen.types.add(py::type::handle_of(value));
      if (!PyLong_CheckExact(value) && !PyFloat_CheckExact(value))
        seen.addresses.insert(reinterpret_cast<uintptr_t>(value));
    }
  }

  py::dict hidden_;
  Py_tracefunc outer_;
  py::object outer_argument_;
  // Its context is set once the log is gone.
  py::object capsule_ = stolen(PyCapsule_New(this, nullptr, nullptr));
  std::map<std::pair<PyObject*, PyObject*>, Ran> ran_;
  std::set<std::pair<const PyMethodDef*, PyObject*>> known_built_ins_;
  py::list built_ins_;
  PyFrameObject* hiding_ = nullptr;
  std::optional<Unrecorded> unrecorded_;
  py::list unrecorded_owners_;
};

}  // namespace

void bind_code_log(py::module_& module) {
  module.def("log_code", [](const py::function& step, const py::dict& hidden) -> py::object {
    const CodeLog log(hidden);
    step();
    return log.is_on() ? py::object(log.findings()) : py::none();
  });
}

}  // namespace aleator::python
