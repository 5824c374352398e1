#include "aleator/stochastic/internal/cpu/buffers.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal::cpu {

bool can_read(const at::Tensor& t) {
  return (t.scalar_type() == at::kFloat || t.scalar_type() == at::kDouble) && is_plain_memory(t);
}

at::Tensor empty(at::IntArrayRef sizes, at::ScalarType dtype) {
  return at::detail::empty_cpu(sizes, dtype);
}

at::Tensor tensor_of(const std::vector<double>& numbers, at::IntArrayRef sizes,
                     at::ScalarType dtype) {
  at::Tensor tensor = empty(sizes, dtype);
  with_numbers(tensor, [&](auto* first) { std::ranges::copy(numbers, first); });
  return tensor;
}

at::Tensor readable(const at::Tensor& t) {
  if (t.is_contiguous()) return t;
  at::Tensor copy = empty(t.sizes(), t.scalar_type());
  with_numbers(t, [&]<class Real>(const Real* from) {
    auto* to = copy.mutable_data_ptr<Real>();
    for (int64_t i = 0; i < t.numel(); ++i) {
      int64_t offset = 0;
      for (int64_t dim = t.dim() - 1, rest = i; dim >= 0; rest /= t.size(dim--))
        offset += rest % t.size(dim) * t.stride(dim);
      to[i] = from[offset];
    }
  });
  return copy;
}

at::Tensor clone(const at::Tensor& t) {
  constexpr int64_t kLargeEnoughForThreads = 1 << 15;
  const bool differentiated = t.requires_grad() && at::GradMode::is_enabled();
  if (!(can_read(t) || (t.scalar_type() == at::kLong && is_plain_memory(t))) ||
      !t.is_contiguous() || t.numel() == 0 || t.numel() > kLargeEnoughForThreads ||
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
