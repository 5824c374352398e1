// Tensors to and from other frameworks, through DLPack.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/dlpack.h>

#include <memory>

namespace aleator {

struct DlpackDeleter {
  void operator()(DLManagedTensor* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

// Owns the tensor. To hand it to a framework that will call its deleter, `release` it.
using Dlpack = std::unique_ptr<DLManagedTensor, DlpackDeleter>;

// Shares `t`'s memory, and keeps it alive. `t` must be plain; its autograd history stays behind.
Dlpack to_dlpack(const at::Tensor& t);

// Shares the memory, unless a stride is negative, which torch cannot express: then it copies. The
// deleter is called exactly once, when the memory is no longer needed, even if this throws.
at::Tensor from_dlpack(Dlpack source);

// DLPack 1.0 and later, which libtorch has had since 2.9.
#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
struct VersionedDlpackDeleter {
  void operator()(DLManagedTensorVersioned* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};
using VersionedDlpack = std::unique_ptr<DLManagedTensorVersioned, VersionedDlpackDeleter>;

// As the two above. Memory that is flagged read-only is copied, since torch would write to it.
VersionedDlpack to_versioned_dlpack(const at::Tensor& t);
at::Tensor from_versioned_dlpack(VersionedDlpack source);
#endif

}  // namespace aleator
