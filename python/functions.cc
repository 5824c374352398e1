#include "python/functions.h"

#include <absl/strings/str_join.h>
#include <c10/util/FunctionRef.h>

#include <bit>
#include <cstring>

namespace aleator::python {
namespace {

// As in "(self, size, *, total=None)". An argument without a name is positional only.
std::string signature_of(const py::detail::function_record& record) {
  if (record.next != nullptr) return "(self, /, *args, **kwargs)";
  std::vector<std::string> parts;
  bool unnamed = false;
  for (size_t i = 0; i < record.nargs - size_t{record.has_args} - size_t{record.has_kwargs}; ++i) {
    if (i == record.nargs_pos) parts.emplace_back("*");
    unnamed = i >= record.args.size() || record.args[i].name == nullptr;
    parts.push_back(i == 0 && record.is_method ? "self"
                    : unnamed                  ? c10::str("_", i)
                                               : record.args[i].name);
    if (!unnamed && record.args[i].value)
      parts.back() += "=" + std::string(py::repr(record.args[i].value));
  }
  if (unnamed) parts.emplace_back("/");
  if (record.has_args) parts.emplace_back("*args");
  if (record.has_kwargs) parts.emplace_back("**kwargs");
  return "(" + absl::StrJoin(parts, ", ") + ")";
}

// CPython keeps functions of several signatures under one type.
template <class To, class From>
To function_cast(From function) {
  return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
}

// pybind11 answers arguments that fit no overload with a list of C++ signatures. These let Python
// say what is wrong instead. Python's lock guards them.
PyCFunction dispatcher = nullptr;
std::unordered_map<PyObject*, py::object>& explainers() {
  static auto* const all = new std::unordered_map<PyObject*, py::object>();
  return *all;
}

void explain(PyObject* self, c10::function_ref<py::tuple(py::dict& keywords)> arguments) {
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) return;
  py::error_already_set error;
  try {
    py::dict keywords;
    const py::tuple positional = arguments(keywords);
    if (!error.trace()) explainers().at(self)(error.value(), positional, keywords);
    error.restore();
  } catch (py::error_already_set& clearer) {
    clearer.restore();
  } catch (const std::exception&) {
    error.restore();
  }
}

PyObject* call_with_tuple(PyObject* self, PyObject* positional, PyObject* named) {
  PyObject* result = function_cast<PyCFunctionWithKeywords>(dispatcher)(self, positional, named);
  if (result != nullptr) return result;
  explain(self, [&](py::dict& keywords) {
    if (named != nullptr) keywords = py::reinterpret_borrow<py::dict>(named);
    return py::reinterpret_borrow<py::tuple>(positional);
  });
  return nullptr;
}

PyObject* call_with_vector(PyObject* self, PyObject* const* values, Py_ssize_t count,
                           PyObject* names) {
  PyObject* result =
      function_cast<decltype(&call_with_vector)>(dispatcher)(self, values, count, names);
  if (result != nullptr) return result;
  explain(self, [&](py::dict& keywords) {
    py::tuple positional(count);
    for (Py_ssize_t i = 0; i < count; ++i) positional[i] = py::handle(values[i]);
    for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i)
      keywords[py::handle(PyTuple_GET_ITEM(names, i))] = py::handle(values[count + i]);
    return positional;
  });
  return nullptr;
}

// `explainer(error, args, kwargs)` may raise a clearer error in place of a TypeError.
void explain_with(const py::object& function, const py::object& explainer) {
  const py::detail::function_record* record = record_of(function);
  if (record == nullptr) return;
  PyObject* self = PyCFunction_GET_SELF(py::detail::get_function(function).ptr());
  if (!explainers().insert_or_assign(self, explainer).second) return;
  // Which of the two it uses depends on pybind11's version.
  dispatcher =
      std::exchange(record->def->ml_meth, (record->def->ml_flags & METH_FASTCALL) != 0
                                              ? function_cast<PyCFunction>(&call_with_vector)
                                              : function_cast<PyCFunction>(&call_with_tuple));
}

// CPython takes a built-in function's signature from the start of its docstring, where `inspect`
// and stubtest find it. It leaves alone a function that pybind11 did not make.
void document(const py::object& function, const std::string& text) {
  const py::detail::function_record* record = record_of(function);
  if (record == nullptr) return;
  const std::string whole = record->name + signature_of(*record) + "\n--\n\n" + text;
  // pybind11 frees it likewise.
  std::free(
      const_cast<char*>(std::exchange(record->def->ml_doc, strdup(whole.c_str()))));  // NOLINT
}

}  // namespace

py::detail::function_record* record_of(py::handle method) {
  const py::handle function = py::detail::get_function(method);
  if (!function || PyCFunction_Check(function.ptr()) == 0) return nullptr;
  PyObject* self = PyCFunction_GET_SELF(function.ptr());
#if PYBIND11_VERSION_MAJOR >= 3
  return self != nullptr ? py::detail::function_record_ptr_from_PyObject(self) : nullptr;
#else
  const bool is_record = self != nullptr && PyCapsule_CheckExact(self);
  return is_record
             ? py::reinterpret_borrow<py::capsule>(self).get_pointer<py::detail::function_record>()
             : nullptr;
#endif
}

void bind_functions(py::module_& module) {
  module.def("document", &document);
  module.def("explain_with", &explain_with);
  // The named parameters of all a method's overloads, with their defaults or None.
  module.def("parameter_defaults", [](const py::object& method) {
    py::dict defaults;
    for (auto* record = record_of(method); record != nullptr; record = record->next) {
      for (size_t i = 1; i < record->args.size(); ++i)
        defaults[record->args[i].name] = record->args[i].value ? record->args[i].value : py::none();
    }
    return defaults;
  });
  // The positional parameters of a method's last overload.
  module.def("parameter_names", [](const py::object& method) {
    std::vector<std::string> names;
    for (auto* record = record_of(method); record != nullptr; record = record->next) {
      names.clear();
      for (size_t i = 1; i < std::min<size_t>(record->nargs_pos, record->args.size()); ++i)
        names.emplace_back(record->args[i].name);
    }
    return names;
  });
}

}  // namespace aleator::python
