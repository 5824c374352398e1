// What a distribution remembers of its draws, beyond their values.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <mutex>
#include <vector>

namespace aleator::internal {

// A tensor for each living draw that has not been written to.
class Origins {
 public:
  void add(const at::Tensor& value, const at::Tensor& start) {
    if (value.is_same(start) || value.is_inference()) return;
    // Freed after the lock, since that may wait for Python's.
    std::vector<Origin> dead;
    const std::lock_guard lock(mutex_);
    const auto gone =
        std::ranges::partition(origins_, [](const Origin& o) { return !o.value.expired(); });
    std::ranges::move(gone, std::back_inserter(dead));
    origins_.erase(gone.begin(), gone.end());
    if (origins_.size() == kMost) {
      dead.push_back(std::move(origins_.front()));
      origins_.erase(origins_.begin());
    }
    origins_.push_back(
        {Weak(value.getIntrusivePtr()), value._version(), value.requires_grad(), start});
  }

  at::Tensor find(const at::Tensor& value) {
    const std::lock_guard lock(mutex_);
    for (const Origin& origin : origins_) {
      if (origin.value._unsafe_get_target() == value.unsafeGetTensorImpl() &&
          origin.version == value._version() && origin.requires_grad == value.requires_grad()) {
        return origin.start;
      }
    }
    return {};
  }

 private:
  static constexpr size_t kMost = 256;
  using Weak = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  struct Origin {
    Weak value;
    int64_t version;
    bool requires_grad;
    at::Tensor start;
  };
  std::mutex mutex_;
  std::vector<Origin> origins_;
};

}  // namespace aleator::internal
