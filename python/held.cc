#include "python/held.h"

namespace aleator::python {

HeldObject::HeldObject(const py::object& object) : is_weak_(Keeping::owner_ != nullptr) {
  py::object reference = object;
  if (is_weak_) {
    reference =
        py::module_::import("aleator._host").attr("keep")(py::handle(Keeping::owner_), object);
  }
  reference_.reset(reference.release().ptr(), [](PyObject* kept) {
    if (Py_IsInitialized() == 0) return;
    const py::gil_scoped_acquire lock;
    Py_DECREF(kept);
  });
}

py::object HeldObject::get() const {
  auto reference = py::reinterpret_borrow<py::object>(reference_.get());
  if (!is_weak_) return reference;
  const py::object box = reference();
  TORCH_CHECK(!box.is_none(),
              "a callback is used after the graph or estimator that it was given to is gone; ",
              "make a new Draw for each site");
  return box.attr("value");
}

}  // namespace aleator::python
