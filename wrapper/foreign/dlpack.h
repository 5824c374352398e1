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

}  // namespace aleator
