// Note [Callbacks]
// Python's garbage collector cannot see a reference inside a C++ closure, so a model that holds an
// estimator that holds the model's method would never be freed. So C++ refers to a Python object
// only weakly, and the Python object that it belongs to, an estimator or a graph, keeps it alive.
#pragma once

#include <memory>

#include "python/bindings.h"

namespace aleator::python {

// While it lives, what is held on this thread belongs to `owner`.
class [[nodiscard]] Keeping {
 public:
  explicit Keeping(py::handle owner) : outer_(std::exchange(owner_, owner.ptr())) {}
  ~Keeping() { owner_ = outer_; }
  Keeping(const Keeping&) = delete;
  Keeping& operator=(const Keeping&) = delete;

 private:
  friend class HeldObject;
  static inline thread_local PyObject* owner_ = nullptr;
  PyObject* outer_;
};

// Copying and destroying one needs no lock of Python's; making and reading one does.
class HeldObject {
 public:
  explicit HeldObject(const py::object& object);
  py::object get() const;

 private:
  std::shared_ptr<PyObject> reference_;
  bool is_weak_;
};

// The Python object that wraps this C++ one already; null if there is none.
template <class T>
py::object known_object(const T& value) {
  py::object object = py::cast(&value, py::return_value_policy::reference);
  return object.ref_count() > 1 ? object : py::object();
}

}  // namespace aleator::python
