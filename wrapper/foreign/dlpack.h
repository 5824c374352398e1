// Passes tensors to and from other frameworks, through DLPack.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/dlpack.h>

#include <memory>

namespace aleator {

// The deleter of a `Dlpack`.
struct DlpackDeleter {
  // Calls the deleter of `tensor`, if it has one.
  void operator()(DLManagedTensor* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

// Owns a DLPack tensor. To hand it to a framework that will call its deleter, `release` it.
using Dlpack = std::unique_ptr<DLManagedTensor, DlpackDeleter>;

// Returns a DLPack tensor that shares the memory of `t`, and keeps it alive. The autograd history
// stays behind. Throws unless `t` is plain and dense.
Dlpack to_dlpack(const at::Tensor& t);

// Returns a tensor that shares the memory of `source`. If a stride is negative, which torch cannot
// express, it copies. The deleter is called exactly once, when the memory is no longer needed, even
// if this throws. Throws if `source` is null, has an impossible shape or no memory, is not aligned
// for its dtype, or has a dtype or a device that torch lacks.
at::Tensor from_dlpack(Dlpack source);

// DLPack 1.0 and later, which libtorch has had since 2.9.
#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
// The deleter of a `VersionedDlpack`.
struct VersionedDlpackDeleter {
  // Calls the deleter of `tensor`, if it has one.
  void operator()(DLManagedTensorVersioned* tensor) const {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};
// Owns a tensor of DLPack 1.0 or later. It and its functions exist from libtorch 2.9 on.
using VersionedDlpack = std::unique_ptr<DLManagedTensorVersioned, VersionedDlpackDeleter>;

// Does what `to_dlpack` does, for DLPack 1.0 and later.
VersionedDlpack to_versioned_dlpack(const at::Tensor& t);
// Does what `from_dlpack` does, and also throws for another major version of DLPack. Memory that is
// flagged read-only is copied, since torch would write to it.
at::Tensor from_versioned_dlpack(VersionedDlpack source);
#endif

}  // namespace aleator
