#include "python/functions.h"

#include <absl/strings/str_join.h>

#include <cstring>

namespace aleator::python {
namespace {

// As in "(self, size, *, total=None)". An argument without a name is positional only.
std::string signature_of(const py::detail::function_record& record) {
  if (record.next != nullptr) return "(self, /, *args, **kwargs)";
  std::vector<std::string> parts;
  bool unnamed = false;
  for (size_t i = 0; i < record.nargs - size_t{record.has_args}; ++i) {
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
  return "(" + absl::StrJoin(parts, ", ") + ")";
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
