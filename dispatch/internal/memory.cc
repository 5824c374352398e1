#include "aleator/dispatch/internal/memory.h"

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <numeric>

#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {

const at::Tensor& innermost(const at::Tensor& tensor) {
  const Wrapper* wrapper = Wrapper::of(tensor);
  return wrapper != nullptr ? innermost(wrapper->inner()) : tensor;
}

c10::StorageImpl* memory_of(const at::Tensor& tensor) {
  return innermost(tensor).unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
}

bool share_memory(const at::Tensor& a, const at::Tensor& b) {
  const c10::StorageImpl* memory = memory_of(a);
  return a.is_same(b) || (memory != nullptr && memory == memory_of(b));
}

at::Tensor plain_values(at::Tensor tensor) {
  while (const Wrapper* wrapper = Wrapper::of(tensor)) {
    (void)wrapper->inner();
    tensor = wrapper->values();
  }
  return tensor;
}

bool is_ordinary(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kOdd =
      c10::python_ks | c10::functorch_transforms_ks |
      c10::DispatchKeySet({c10::DispatchKey::Quantized, c10::DispatchKey::NestedTensor,
                           c10::DispatchKey::ZeroTensor, c10::DispatchKey::Functionalize, kKey});
  return (tensor.key_set() & kOdd).empty() && tensor.layout() == at::kStrided &&
         tensor.has_storage();
}

bool has_its_memory(const at::Tensor& tensor) {
  const int64_t end = tensor.storage_offset() + extent_of(tensor.sizes(), tensor.strides());
  return tensor.numel() == 0 ||
         std::cmp_less_equal(end * tensor.element_size(), tensor.storage().nbytes());
}

bool is_plain_memory(const at::Tensor& t) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kTransforms({DispatchKey::FuncTorchDynamicLayerFrontMode,
                                             DispatchKey::Functionalize, DispatchKey::Tracer});
  return t.is_cpu() && is_ordinary(t) && !t.is_neg() && has_its_memory(t) &&
         !c10::impl::tls_local_dispatch_key_set().included_.has_any(kTransforms);
}

at::Tensor without_repeats(at::Tensor tensor) {
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.stride(dim) == 0 && tensor.size(dim) > 1) tensor = tensor.narrow(dim, 0, 1);
  }
  return tensor;
}

int64_t extent_of(at::IntArrayRef sizes, at::IntArrayRef strides) {
  int64_t extent = 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 0) return 0;
    extent += (sizes[i] - 1) * strides[i];
  }
  return extent;
}

c10::DimVector memory_order(at::IntArrayRef strides, int64_t first) {
  c10::DimVector order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin() + first, order.end(),
                   [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  return order;
}

at::Tensor unpermute(const at::Tensor& tensor, at::IntArrayRef order) {
  if (std::ranges::is_sorted(order)) return tensor;
  c10::DimVector inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return tensor.permute(inverse);
}

}  // namespace aleator::internal
