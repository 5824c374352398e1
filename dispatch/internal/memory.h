// Where a tensor's elements lie.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>

namespace aleator::internal {

// These three see through wrappers of any type.
const at::Tensor& innermost(const at::Tensor& tensor);
// Null for a tensor that has no storage.
c10::StorageImpl* memory_of(const at::Tensor& tensor);
bool share_memory(const at::Tensor& a, const at::Tensor& b);

// What it shows, with no wrapper, and with its gradient. Unlike `innermost`, it decodes.
at::Tensor plain_values(at::Tensor tensor);

// Whether it is dense, with storage of its own: no wrapper, subclass or lazy zero of any kind.
bool is_ordinary(const at::Tensor& tensor);
// For an ordinary tensor: false if its storage was shrunk beneath it.
bool has_its_memory(const at::Tensor& tensor);
// Whether a plain loop may read it: it is ordinary and on the CPU, and none of torch's transforms
// is on, which must see every operator.
bool is_plain_memory(const at::Tensor& t);
// A view with each dimension of stride 0 cut to one element.
at::Tensor without_repeats(at::Tensor tensor);

// The number of elements of memory from a view's first to its last.
int64_t extent_of(at::IntArrayRef sizes, at::IntArrayRef strides);

// The dimensions from `first` on, outermost in memory first.
c10::DimVector memory_order(at::IntArrayRef strides, int64_t first = 0);

// Undoes `permute(order)`.
at::Tensor unpermute(const at::Tensor& tensor, at::IntArrayRef order);

}  // namespace aleator::internal
