#include "aleator/stochastic/internal/cpu/buffers.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal::cpu {

bool can_read(const at::Tensor& t) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kTransforms({DispatchKey::FuncTorchDynamicLayerFrontMode,
                                             DispatchKey::Functionalize, DispatchKey::Tracer});
  return (t.scalar_type() == at::kFloat || t.scalar_type() == at::kDouble) && t.is_cpu() &&
         is_ordinary(t) && !t.is_neg() && has_its_memory(t) &&
         !c10::impl::tls_local_dispatch_key_set().included_.has_any(kTransforms);
}

at::Tensor empty(at::IntArrayRef sizes, at::ScalarType dtype) {
  return at::detail::empty_cpu(sizes, dtype);
}

at::Tensor clone(const at::Tensor& t) {
  constexpr int64_t kLargeEnoughForThreads = 1 << 15;
  const bool differentiated = t.requires_grad() && at::GradMode::is_enabled();
  if (!can_read(t) || !t.is_contiguous() || t.numel() == 0 || t.numel() > kLargeEnoughForThreads ||
      (differentiated && t.is_leaf()) || t._fw_grad(0).defined() ||
      !FastPathScope::take(FastPath::kCopy)) {
    return t.clone();
  }
  at::Tensor copy = empty(t.sizes(), t.scalar_type());
  std::memcpy(copy.mutable_data_ptr(), t.const_data_ptr(), t.nbytes());
  // It needs no node of its own: a later write gives only the tensor written to a new one.
  if (differentiated)
    torch::autograd::impl::set_gradient_edge(copy, torch::autograd::impl::gradient_edge(t));
  return copy;
}

Rows rows_within(const PlateSet& all, const PlateSet& some) {
  Rows rows = {0};
  rows.reserve(static_cast<size_t>(all.count()));
  int64_t stride = 1;
  for (int64_t i = all.size() - 1; i >= 0; --i) {
    const int64_t step = some.contains(all[i]) ? std::exchange(stride, stride * all[i].size()) : 0;
    const size_t block = rows.size();
    for (int64_t index = 1; index < all[i].size(); ++index) {
      for (size_t j = 0; j < block; ++j) rows.push_back(rows[j] + index * step);
    }
  }
  return rows;
}

}  // namespace aleator::internal::cpu
