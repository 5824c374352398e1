#include "aleator/wrapper/packed/packed.h"

#include <pybind11/stl/filesystem.h>

#include "aleator/wrapper/packed/internal/packed_impl.h"
#include "python/tensor_class.h"

namespace aleator::python {

void bind_packed(py::module_& module) {
  using namespace pybind11::literals;
  using Shape = const std::vector<int64_t>&;
  module.def("pack", &pack, "t"_a, "bits"_a);
  module.def("unpack", &unpack, "t"_a);
  module.def("packed_bits", &packed_bits, "t"_a);
  module.def("packed_bytes", &packed_bytes, "t"_a);
  module.def(
      "from_packed_bytes",
      [](const at::Tensor& bytes, Shape shape, int64_t bits) {
        return from_packed_bytes(bytes, shape, bits);
      },
      "bytes"_a, "shape"_a, "bits"_a);
  module.def(
      "packed_zeros", [](Shape shape, int64_t bits) { return packed_zeros(shape, bits); },
      "shape"_a, "bits"_a);
  module.def(
      "packed_ones", [](Shape shape, int64_t bits) { return packed_ones(shape, bits); }, "shape"_a,
      "bits"_a);
  module.def(
      "packed_full",
      [](Shape shape, int64_t value, int64_t bits) { return packed_full(shape, value, bits); },
      "shape"_a, "value"_a, "bits"_a);
  module.def(
      "packed_random",
      [](Shape shape, int64_t bits, const std::optional<at::Generator>& generator) {
        return packed_random(shape, bits, generator);
      },
      "shape"_a, "bits"_a, "generator"_a = py::none());
  module.def("save_packed", &save_packed, "t"_a, "path"_a);
  module.def("load_packed", &load_packed, "path"_a, "max_bytes"_a = kMaxPackedFileBytes);
  module.def("set_packed_class", &TensorClass<&internal::packed_type>::set);
}

}  // namespace aleator::python
