#include <c10/util/ScopeExit.h>

#include "aleator/wrapper/foreign/foreign_module.h"
#include "python/bindings.h"

namespace aleator::python {
namespace {

// By DLPack's protocol, the new name tells the capsule that it no longer owns the tensor.
Dlpack take(const py::handle& capsule) {
  TORCH_CHECK_TYPE(
      PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0,
      "from_dlpack: expected an array, or a DLPack capsule that has not been used yet");
  Dlpack tensor(static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor")));
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  return tensor;
}

// The tensor, and whether it is a copy of what the capsule held.
std::pair<at::Tensor, bool> import_capsule(const py::handle& capsule) {
  const auto address = [](const DLTensor& t) { return static_cast<char*>(t.data) + t.byte_offset; };
  at::Tensor tensor;
  const void* original = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    VersionedDlpack source(static_cast<DLManagedTensorVersioned*>(
        PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned")));
    PyCapsule_SetName(capsule.ptr(), "used_dltensor_versioned");
    if (source->version.major == DLPACK_MAJOR_VERSION) original = address(source->dl_tensor);
    tensor = from_versioned_dlpack(std::move(source));
  } else {
    Dlpack source = take(capsule);
    original = address(source->dl_tensor);
    tensor = from_dlpack(std::move(source));
  }
  return {tensor, tensor.numel() > 0 && tensor.const_data_ptr() != original};
}

// Either kind of capsule.
Dlpack take_result(const py::handle& capsule) {
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0;
  return versioned ? to_dlpack(import_capsule(capsule).first) : take(capsule);
}

Batching batching_named(const std::string& name) {
  TORCH_CHECK_VALUE(name == "loop" || name == "stack" || name == "fold",
                    "ForeignModule: batching must be 'loop', 'stack' or 'fold', but is '", name,
                    "'");
  return name == "loop" ? Batching::kLoop : name == "stack" ? Batching::kStack : Batching::kFold;
}

class PythonForeign final : public ForeignModule {
 public:
  PythonForeign(std::string name, const std::string& batching)
      : ForeignModule(std::move(name), batching_named(batching)) {}

  at::Tensor share(std::string name, const py::object& capsule) {
    register_parameter(std::move(name), take_result(capsule));
    return named_parameters().back().second;
  }

  // The function comes with each call: kept here, it would be a cycle that Python cannot collect.
  std::vector<at::Tensor> call(const py::object& function, const std::vector<at::Tensor>& inputs) {
    const py::object* outer = std::exchange(current, &function);
    const auto restore = c10::make_scope_exit([outer] { current = outer; });
    return (*this)(inputs);
  }

 private:
  std::vector<Dlpack> forward(std::vector<Dlpack> inputs) override {
    // As tensors, because frameworks ask a producer for its device before they ask for a capsule.
    py::list producers;
    for (Dlpack& input : inputs) producers.append(from_dlpack(std::move(input)));
    std::vector<Dlpack> results;
    for (const py::handle capsule : (*current)(producers)) results.push_back(take_result(capsule));
    return results;
  }

  static inline thread_local const py::object* current = nullptr;
};

}  // namespace

void bind_foreign(py::module_& module) {
  module.def("from_dlpack", [](const py::object& capsule) { return import_capsule(capsule); });
  module.def("dlpack_address", [](const py::object& capsule) {
    const Dlpack tensor = take_result(capsule);
    return reinterpret_cast<uintptr_t>(tensor->dl_tensor.data) + tensor->dl_tensor.byte_offset;
  });
  py::class_<PythonForeign>(module, "Foreign")
      .def(py::init<std::string, std::string>())
      .def("share", &PythonForeign::share)
      .def("call", &PythonForeign::call);
}

}  // namespace aleator::python
