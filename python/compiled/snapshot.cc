// Python's state as a compiled step found it, in a form that is quick to compare before each
// replay.
#include <torch/csrc/autograd/python_variable.h>

#include <span>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/program/internal/recording/outside.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

// It borrows all its objects from a list that its owner keeps, so that the garbage collector can
// see them. Each check has a label, which names what changed.
class Snapshot {
 public:
  // `is_same(a, b)` compares two values that are not one object.
  Snapshot(const py::list& kept, py::handle is_same) : kept_(kept), is_same_(keep(is_same)) {}

  // The entries of `dict` whose keys are in `names`, and that no other of `absent` appears there.
  void add_names(const py::dict& dict, const py::set& names, const py::tuple& absent) {
    add_entries(dict, names.ptr(), keep(absent), nullptr);
  }

  // Of a dict or a list.
  void add_items(py::handle container, py::handle label) {
    if (PyDict_Check(container.ptr())) return add_entries(container, nullptr, nullptr, keep(label));
    const auto items = py::reinterpret_steal<py::object>(PyList_AsTuple(container.ptr()));
    if (!items) throw py::error_already_set();
    lists_.push_back({keep(container), keep(items), keep(label)});
  }

  // Its class, and which dict it has.
  void add_object(py::handle object, py::handle label) {
    objects_.push_back(
        {keep(object), keep(py::type::handle_of(object)), keep(dict_of(object)), keep(label)});
  }

  void add_function(const py::function& function, py::handle label) {
    auto* fields = reinterpret_cast<PyFunctionObject*>(keep(function));
    for (PyObject** place : {&fields->func_code, &fields->func_defaults, &fields->func_kwdefaults})
      fields_.push_back({place, keep(*place), keep(label)});
  }

  void add_cell(py::handle cell, py::handle label) {
    PyObject** place = &reinterpret_cast<PyCellObject*>(keep(cell))->ob_ref;
    fields_.push_back({place, keep(*place), keep(label)});
  }

  // Its form. Operators read its values, and a recording has those.
  void add_tensor(py::handle object, bool with_gradient, py::handle label) {
    const at::Tensor& tensor = THPVariable_Unpack(keep(object));
    if (!internal::is_ordinary(internal::innermost(tensor))) return;
    std::optional<internal::WeakTensor> gradient;
    if (with_gradient && tensor.is_leaf()) gradient.emplace(tensor.grad().getIntrusivePtr());
    tensors_.push_back({object.ptr(), c10::DimVector(tensor.sizes()),
                        c10::DimVector(tensor.strides()), tensor.scalar_type(), tensor.device(),
                        tensor.requires_grad(), std::move(gradient), keep(label)});
  }

  // Whatever `read()` returns.
  void add_call(py::handle read, py::handle label) {
    calls_.push_back({keep(read), keep(read()), keep(label)});
  }

  // The label, or the key, of the first check that fails; or None.
  py::object first_change() {
    PyObject* changed = find_change();
    return py::reinterpret_borrow<py::object>(changed != nullptr ? changed : Py_None);
  }

  // The object's own dict, or a class's; None if it has none.
  static py::object dict_of(py::handle object) {
    if (PyType_Check(object.ptr())) {
      PyObject* dict = reinterpret_cast<PyTypeObject*>(object.ptr())->tp_dict;
      return py::reinterpret_borrow<py::object>(dict != nullptr ? dict : Py_None);
    }
    // In Python 3.11, a class of pybind11's has a managed dict and no offset.
    PyTypeObject* type = Py_TYPE(object.ptr());
    if (type->tp_dictoffset == 0 && !PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT))
      return py::none();
    PyObject* dict = PyObject_GenericGetDict(object.ptr(), nullptr);
    if (dict == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(dict);
  }

 private:
  struct Entry {
    PyObject* key;
    PyObject* value;
    // Where `PyDict_Next` finds it, which is quicker than a look-up.
    Py_ssize_t position;
  };
  struct Dict {
    PyObject* dict;
    Py_ssize_t size;
    size_t first;
    size_t last;
    // Sets of names. Null if all its entries count, and then it has a label.
    PyObject* absent;
    PyObject* label;
  };
  struct Pair {
    PyObject* source;
    PyObject* value;
    PyObject* label;
  };
  struct Object {
    PyObject* object;
    PyObject* type;
    PyObject* dict;
    PyObject* label;
  };
  struct Field {
    PyObject** place;
    PyObject* value;
    PyObject* label;
  };
  struct TensorForm {
    PyObject* object;
    c10::DimVector sizes;
    c10::DimVector strides;
    at::ScalarType dtype;
    at::Device device;
    bool requires_grad;
    std::optional<internal::WeakTensor> gradient;
    PyObject* label;
  };

  PyObject* keep(py::handle object) {
    if (object && PyList_Append(kept_.ptr(), object.ptr()) != 0) throw py::error_already_set();
    return object.ptr();
  }

  void add_entries(py::handle dict, PyObject* names, PyObject* absent, PyObject* label) {
    const size_t first = entries_.size();
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0, next = 0; PyDict_Next(dict.ptr(), &next, &key, &value) != 0;
         at = next) {
      if (names == nullptr || PySet_Contains(names, key) == 1)
        entries_.push_back({keep(key), keep(value), at});
    }
    dicts_.push_back(
        {keep(dict), PyDict_GET_SIZE(dict.ptr()), first, entries_.size(), absent, label});
  }

  bool same(PyObject* now, PyObject* then) const {
    if (now == then) return true;
    if (now == nullptr || then == nullptr || Py_TYPE(now) != Py_TYPE(then)) return false;
    return py::handle(is_same_)(py::handle(now), py::handle(then)).cast<bool>();
  }

  // A watched name that the dict has gained; or null.
  PyObject* new_name(const Dict& checked) const {
    PyObject* key = nullptr;
    for (Py_ssize_t next = 0; PyDict_Next(checked.dict, &next, &key, nullptr) != 0;) {
      const auto has_it = [&](py::handle names) { return PySet_Contains(names.ptr(), key) == 1; };
      const auto absent = py::reinterpret_borrow<py::tuple>(checked.absent);
      const auto known = std::span(entries_).subspan(checked.first, checked.last - checked.first);
      if (std::any_of(absent.begin(), absent.end(), has_it) &&
          std::ranges::count(known, key, &Entry::key) == 0)
        return key;
    }
    return nullptr;
  }

  PyObject* change_in(Dict& checked) {
    if (const Py_ssize_t size = PyDict_GET_SIZE(checked.dict); size != checked.size) {
      if (checked.absent == nullptr) return checked.label;
      if (PyObject* name = new_name(checked)) return name;
      checked.size = size;
    }
    for (size_t i = checked.first; i < checked.last; ++i) {
      const Entry& entry = entries_[i];
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      Py_ssize_t position = entry.position;
      if (PyDict_Next(checked.dict, &position, &key, &value) == 0) key = nullptr;
      if (key == entry.key && value == entry.value) continue;
      if (checked.absent == nullptr && !same(key, entry.key)) return checked.label;
      if (!same(PyDict_GetItem(checked.dict, entry.key), entry.value))
        return checked.absent == nullptr ? checked.label : entry.key;
    }
    return nullptr;
  }

  bool holds(const Pair& list) const {
    for (Py_ssize_t i = 0; PyList_GET_SIZE(list.source) == PyTuple_GET_SIZE(list.value); ++i) {
      if (i == PyTuple_GET_SIZE(list.value)) return true;
      if (!same(PyList_GET_ITEM(list.source, i), PyTuple_GET_ITEM(list.value, i))) break;
    }
    return false;
  }

  static bool holds(const TensorForm& form) {
    const at::Tensor& tensor = THPVariable_Unpack(form.object);
    return tensor.layout() == at::kStrided && tensor.sizes() == at::IntArrayRef(form.sizes) &&
           tensor.strides() == at::IntArrayRef(form.strides) &&
           tensor.scalar_type() == form.dtype && tensor.device() == form.device &&
           tensor.requires_grad() == form.requires_grad &&
           (!form.gradient ||
            form.gradient->_unsafe_get_target() == tensor.grad().unsafeGetTensorImpl());
  }

  PyObject* find_change() {
    // A step has pushed these objects out of the cache, and each would be waited for in turn.
    for (const Dict& dict : dicts_) __builtin_prefetch(dict.dict);
    for (const TensorForm& form : tensors_) __builtin_prefetch(form.object);
    for (const Object& one : objects_) __builtin_prefetch(one.object);
    for (const Dict& dict : dicts_) {
      if (dict.first != dict.last)
        __builtin_prefetch(reinterpret_cast<PyDictObject*>(dict.dict)->ma_keys);
    }
    for (Dict& dict : dicts_) {
      if (PyObject* changed = change_in(dict)) return changed;
    }
    for (const Field& field : fields_) {
      if (!same(*field.place, field.value)) return field.label;
    }
    for (const Pair& list : lists_) {
      if (!holds(list)) return list.label;
    }
    for (const Object& one : objects_) {
      if (reinterpret_cast<PyObject*>(Py_TYPE(one.object)) != one.type ||
          dict_of(one.object).ptr() != one.dict)
        return one.label;
    }
    for (const TensorForm& form : tensors_) {
      if (!holds(form)) return form.label;
    }
    for (const Pair& call : calls_) {
      if (!same(py::handle(call.source)().ptr(), call.value)) return call.label;
    }
    return nullptr;
  }

  py::handle kept_;
  PyObject* is_same_;
  std::vector<Entry> entries_;
  std::vector<Dict> dicts_;
  std::vector<Field> fields_;
  std::vector<Pair> lists_;
  std::vector<Object> objects_;
  std::vector<TensorForm> tensors_;
  std::vector<Pair> calls_;
};

}  // namespace

void bind_snapshot(py::module_& module) {
  py::class_<Snapshot>(module, "Snapshot")
      .def(py::init<const py::list&, py::handle>())
      .def("add_names", &Snapshot::add_names)
      .def("add_items", &Snapshot::add_items)
      .def("add_object", &Snapshot::add_object)
      .def("add_function", &Snapshot::add_function)
      .def("add_cell", &Snapshot::add_cell)
      .def("add_tensor", &Snapshot::add_tensor)
      .def("add_call", &Snapshot::add_call)
      .def("first_change", &Snapshot::first_change);
  module.def("dict_of", &Snapshot::dict_of);
}

}  // namespace aleator::python
