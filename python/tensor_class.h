// Gives the tensors of a wrapper type a Python class. Left alone, torch would make each a bare
// Tensor, whose repr cannot print it.
#pragma once

#include <torch/csrc/autograd/python_variable.h>

#include "aleator/dispatch/wrapper.h"
#include "python/bindings.h"

namespace aleator::python {

template <const WrapperType& (*kType)()>
class TensorClass {
 public:
  static void set(py::type type) {
    // Never released, like the hook itself.
    class_ = reinterpret_cast<PyTypeObject*>(type.release().ptr());
    kType().on_new_tensor(&make_object);
  }

  // Has `callback` called once, when the first such tensor is made.
  static void on_first_use(py::function callback) { on_first_use_ = callback.release().ptr(); }

 private:
  static void make_object(const at::Tensor& tensor) {
    if (Py_IsInitialized() == 0) return;
    TORCH_CHECK(!c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer),
                "torch.jit.trace would record a ", kType().name(),
                " tensor as a constant; trace with plain ones");
    const py::gil_scoped_acquire locked;
    if (on_first_use_) py::reinterpret_steal<py::object>(std::exchange(on_first_use_, nullptr))();
    // torch keeps the object alive for as long as the tensor is.
    Py_XDECREF(THPVariable_Wrap(tensor, class_));
  }

  static inline PyTypeObject* class_ = nullptr;
  static inline PyObject* on_first_use_ = nullptr;
};

}  // namespace aleator::python
