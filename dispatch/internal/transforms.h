// What Aleator needs to know of torch.func's transforms: grad, vmap, jvp and their kind.
#pragma once

#include <ATen/core/Tensor.h>

#include "aleator/dispatch/internal/key.h"

namespace aleator::internal {

inline bool in_transform() {
  return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerFrontMode);
}

// Whether a transform has wrapped this tensor, or one that it wraps.
inline bool belongs_to_transform(const at::Tensor& t) {
  constexpr c10::DispatchKeySet kKeys({c10::DispatchKey::FuncTorchGradWrapper,
                                       c10::DispatchKey::FuncTorchBatched, kKeyAboveTransforms});
  return !(t.key_set() & kKeys).empty();
}

// The tensor inside all the wrappers of transforms.
at::Tensor beneath_transforms(at::Tensor t);
// How many of the transforms that are under way take a derivative.
int64_t derivative_transforms();

}  // namespace aleator::internal
