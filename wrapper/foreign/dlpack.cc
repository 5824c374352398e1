#include "aleator/wrapper/foreign/dlpack.h"

#include <ATen/DLConvertor.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator {
namespace {

struct Geometry {
  c10::DimVector sizes;
  // None negative: the dimensions in `flipped` are read from their other end, `back` bytes earlier.
  c10::DimVector strides;
  c10::DimVector flipped;
  int64_t back = 0;
  bool empty = false;
};

Geometry geometry_of(const DLTensor& tensor, int64_t element_size) {
  TORCH_CHECK(tensor.ndim >= 0 && (tensor.ndim == 0 || tensor.shape != nullptr),
              "from_dlpack: the tensor has no valid shape; check its producer");
  Geometry geometry{.sizes = c10::DimVector(tensor.shape, tensor.shape + tensor.ndim),
                    .strides = c10::DimVector(tensor.ndim)};
  long double packed = 1;
  long double bytes = 0;
  for (int64_t dim = tensor.ndim - 1; dim >= 0; --dim) {
    const int64_t size = geometry.sizes[dim];
    const long double stride = tensor.strides != nullptr ? tensor.strides[dim] : packed;
    const long double reach = std::abs(stride) * (std::max<int64_t>(size, 1) - 1) * element_size;
    packed *= std::max<int64_t>(size, 1);
    bytes += reach;
    TORCH_CHECK(size >= 0 && std::max({packed, bytes, std::abs(stride)}) < 0x1p62L,
                "from_dlpack: the shape ", at::IntArrayRef(geometry.sizes),
                " or its strides cannot be those of any memory; check its producer");
    geometry.empty |= size == 0;
    geometry.strides[dim] = static_cast<int64_t>(std::abs(stride));
    if (stride >= 0 || size < 2) continue;
    geometry.flipped.push_back(dim);
    geometry.back += static_cast<int64_t>(reach);
  }
  return geometry;
}

// Not every libtorch exports its table of devices, so it is asked through an empty tensor.
at::Device device_of(const DLTensor& tensor) {
  int64_t none = 0;
  DLManagedTensor empty{.dl_tensor = {.data = tensor.data,
                                      .device = tensor.device,
                                      .ndim = 1,
                                      .dtype = tensor.dtype,
                                      .shape = &none}};
  return at::fromDLPack(&empty).device();
}

}  // namespace

Dlpack to_dlpack(const at::Tensor& t) {
  TORCH_CHECK(t.defined() && t.layout() == at::kStrided && !t.is_nested(),
              "to_dlpack: the tensor is undefined or not dense; give a dense one");
  TORCH_CHECK(Wrapper::of(t) == nullptr, "to_dlpack: a ", Wrapper::of(t)->type().name(),
              " tensor has no memory of its own; use a ForeignModule, or ",
              Wrapper::of(t)->type().way_out());
  TORCH_CHECK(internal::is_ordinary(t),
              "to_dlpack: a subclass, or a tensor inside a torch.func transform, has no ",
              "memory of its own; call this, or the foreign module, on an ordinary tensor");
  internal::FunctionScope scope("aleator::to_dlpack", t);
  // DLPack has no flag for a lazy conjugate or negation.
  Dlpack exported(at::toDLPack(t.detach().resolve_conj().resolve_neg()));
  scope.returns(c10::IValue());
  return exported;
}

at::Tensor from_dlpack(Dlpack source) {
  TORCH_CHECK(source != nullptr, "from_dlpack: the tensor is null");
  internal::FunctionScope scope("aleator::from_dlpack",
                                [] { return internal::FunctionScope::Arguments(); });
  const DLTensor& given = source->dl_tensor;
  const at::ScalarType dtype = at::toScalarType(given.dtype);
  const auto element_size = static_cast<int64_t>(c10::elementSize(dtype));
  const at::Device device = device_of(given);
  const at::TensorOptions options = at::device(device).dtype(dtype);
  const Geometry geometry = geometry_of(given, element_size);
  if (geometry.empty) return scope.returns(at::empty(geometry.sizes, options));
  TORCH_CHECK(given.data != nullptr,
              "from_dlpack: the tensor has elements but no memory; check its producer");

  char* first = static_cast<char*>(given.data) + given.byte_offset - geometry.back;
  const int64_t alignment = c10::isComplexType(dtype) ? element_size / 2 : element_size;
  TORCH_CHECK(reinterpret_cast<uintptr_t>(first) % alignment == 0,
              "from_dlpack: the memory is not ", "aligned for ", dtype,
              "; copy it in the other framework first");
  // Shared, so that it is freed once whether or not `from_blob` gets as far as keeping it.
  const std::shared_ptr<DLManagedTensor> owner = std::move(source);
  const at::Tensor tensor = at::from_blob(
      first, geometry.sizes, geometry.strides, [owner](void* /*memory*/) {}, options, device);
  return scope.returns(geometry.flipped.empty() ? tensor : tensor.flip(geometry.flipped));
}

#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
VersionedDlpack to_versioned_dlpack(const at::Tensor& t) {
  Dlpack inner = to_dlpack(t);
  const bool copied = t.is_conj() || t.is_neg();
  VersionedDlpack exported(new DLManagedTensorVersioned{
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .deleter =
          [](DLManagedTensorVersioned* self) {
            const Dlpack owned(static_cast<DLManagedTensor*>(self->manager_ctx));
            delete self;
          },
      .flags = copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0,
      .dl_tensor = inner->dl_tensor});
  exported->manager_ctx = inner.release();
  return exported;
}

at::Tensor from_versioned_dlpack(VersionedDlpack source) {
  TORCH_CHECK(source != nullptr, "from_dlpack: the tensor is null");
  // In another major version only the deleter is where we expect it.
  TORCH_CHECK(source->version.major == DLPACK_MAJOR_VERSION,
              "from_dlpack: the tensor is of DLPack ", source->version.major,
              ", and this Aleator reads ", DLPACK_MAJOR_VERSION,
              "; ask its producer for that max_version");
  const bool read_only = (source->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  Dlpack inner(new DLManagedTensor{
      .dl_tensor = source->dl_tensor, .deleter = [](DLManagedTensor* self) {
        const VersionedDlpack owned(static_cast<DLManagedTensorVersioned*>(self->manager_ctx));
        delete self;
      }});
  inner->manager_ctx = source.release();
  const at::Tensor tensor = from_dlpack(std::move(inner));
  return read_only ? tensor.clone() : tensor;
}
#endif

}  // namespace aleator
