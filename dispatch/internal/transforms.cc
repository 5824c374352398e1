#include "aleator/dispatch/internal/transforms.h"

#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/DynamicLayer.h>
#include <ATen/functorch/TensorWrapper.h>

namespace aleator::internal {

at::Tensor beneath_transforms(at::Tensor t) {
  while (true) {
    if (const auto* wrapper = at::functorch::maybeGetTensorWrapper(t)) {
      t = at::Tensor(wrapper->value());
    } else if (const auto* batched = at::functorch::maybeGetBatchedImpl(t)) {
      t = at::Tensor(batched->value());
    } else {
      return t;
    }
  }
}

int64_t derivative_transforms() {
  using at::functorch::TransformType;
  return std::ranges::count_if(at::functorch::getDynamicLayerStack(), [](const auto& layer) {
    return layer.key() == TransformType::Grad || layer.key() == TransformType::Jvp;
  });
}

}  // namespace aleator::internal
