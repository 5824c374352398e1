#include "aleator/dispatch/program/internal/float64/array.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorIterator.h>
#include <c10/core/DynamicCast.h>

#include <cmath>

namespace aleator::internal::float64 {
namespace {

// Past this a double no longer holds every integer.
constexpr double kExactLimit = 0x1p53;

void store(double value, at::ScalarType dtype, void* place) {
  if (!c10::isIntegralType(dtype, /*includeBool=*/false)) {
    return c10::cast_and_store<double>(dtype, place, value);
  }
  check_exact(value, dtype);
  // Through int64, so that a narrower type wraps round as in torch.
  c10::cast_and_store<int64_t>(dtype, place, static_cast<int64_t>(value));
}

}  // namespace

Shape row_major(at::IntArrayRef shape) {
  Shape strides(shape.size(), 1);
  for (auto dim = std::ssize(shape) - 1; dim > 0; --dim) {
    strides[dim - 1] = strides[dim] * std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

Shape broadcast(at::IntArrayRef a, at::IntArrayRef b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape shape = a.vec();
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = shape[a.size() - b.size() + i];
    if (size == 1) size = b[i];
  }
  return shape;
}

Shape repeating(at::IntArrayRef shape, at::IntArrayRef strides, at::IntArrayRef target) {
  Shape repeated(target.size());
  bool fits = shape.size() <= target.size();
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    const size_t dim = target.size() - shape.size() + i;
    fits = shape[i] == target[dim] || (shape[i] == 1 && target[dim] >= 0);
    if (shape[i] == target[dim]) repeated[dim] = strides[i];
  }
  TORCH_CHECK(fits, "Float64Backend: the shape ", shape, " does not broadcast to ", target);
  return repeated;
}

std::vector<int64_t> offsets_of(at::IntArrayRef shape, at::IntArrayRef strides) {
  std::vector<int64_t> offsets(c10::multiply_integers(shape));
  for (int64_t element = 0; element < std::ssize(offsets); ++element) {
    for (int64_t dim = std::ssize(shape) - 1, rest = element; dim >= 0; rest /= shape[dim--]) {
      offsets[element] += rest % shape[dim] * strides[dim];
    }
  }
  return offsets;
}

int64_t dimension(int64_t dim, int64_t dims) {
  dims = std::max<int64_t>(dims, 1);
  TORCH_CHECK_INDEX(dim >= -dims && dim < dims, "Float64Backend: there is no dimension ", dim);
  return dim < 0 ? dim + dims : dim;
}

Array read(const at::Tensor& tensor) {
  Array array{tensor.sizes().vec()};
  const auto* memory = static_cast<const char*>(tensor.const_data_ptr());
  for (const int64_t offset : offsets_of(tensor.sizes(), tensor.strides())) {
    const double value = array.data.emplace_back(
        c10::fetch_and_cast<double>(tensor.scalar_type(), memory + offset * tensor.element_size()));
    check_exact(value, tensor.scalar_type());
  }
  return array;
}

Array expanded(const Array& array, at::IntArrayRef shape) {
  Array result{shape.vec()};
  for (const int64_t offset :
       offsets_of(shape, repeating(array.shape, row_major(array.shape), shape))) {
    result.data.push_back(array.data[offset]);
  }
  return result;
}

double rounded(double value, at::ScalarType dtype) {
  alignas(double) std::array<char, sizeof(double)> place{};
  store(value, dtype, place.data());
  return c10::fetch_and_cast<double>(dtype, place.data());
}

void write(const Array& array, const at::Tensor& target) {
  const Array values = expanded(array, target.sizes());
  auto* memory = static_cast<char*>(target.mutable_data_ptr());
  // First, so that a value that cannot be stored leaves the target alone.
  for (const double value : values.data) rounded(value, target.scalar_type());
  const std::vector<int64_t> offsets = offsets_of(target.sizes(), target.strides());
  for (size_t i = 0; i < offsets.size(); ++i) {
    store(values.data[i], target.scalar_type(), memory + offsets[i] * target.element_size());
  }
  if (!target.is_inference()) target.unsafeGetTensorImpl()->bump_version();
}

at::Tensor tensor_of(const Array& array, at::ScalarType dtype, at::TensorList operands) {
  TORCH_CHECK(!c10::isComplexType(dtype), "Float64Backend: it has no complex numbers");
  at::TensorIteratorConfig layout;
  layout.check_all_same_dtype(false)
      .declare_static_dtype_and_device(dtype, at::kCPU)
      .add_owned_output(at::Tensor());
  for (const at::Tensor& operand : operands) layout.add_const_input(operand);
  at::Tensor tensor = operands.empty() ? at::Tensor(at::detail::empty_cpu(array.shape, dtype))
                                       : at::Tensor(layout.build().output());
  write(array, tensor);
  return tensor;
}

void check_exact(double bound, at::ScalarType dtype) {
  TORCH_CHECK(c10::isFloatingType(dtype) || std::abs(bound) < kExactLimit,
              "Float64Backend: cannot hold integers near ", bound, " exactly; use LibtorchBackend");
}

double largest_in(const Array& array) {
  double largest = 0;
  for (const double value : array.data) largest = std::max(largest, std::abs(value));
  return largest;
}

}  // namespace aleator::internal::float64
