#pragma once

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/trace/internal/weak_map.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

// A value for each of some tensors, which it does not keep alive.
template <class Value>
class Labels {
 public:
  // Null if there is none. Valid until the next call.
  const Value* find(const at::Tensor& t) {
    if (by_tensor_.empty()) return nullptr;
    if (const Value* known = by_tensor_.find(t.unsafeGetTensorImpl())) return known;
    std::optional<Value>* waiting = is_tracked(t) ? by_memory_.find(memory_of(t)) : nullptr;
    if (waiting == nullptr || !waiting->has_value()) return nullptr;
    return &by_tensor_.at(t.unsafeGetTensorImpl(), *std::exchange(*waiting, std::nullopt));
  }

  void set(const at::Tensor& t, Value value) {
    by_tensor_.at(t.unsafeGetTensorImpl(), {}) = std::move(value);
  }

  std::vector<at::Tensor> living() const {
    std::vector<at::Tensor> tensors;
    by_tensor_.for_each([&](c10::intrusive_ptr<c10::TensorImpl> impl) {
      tensors.emplace_back(
          c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim(impl.release()));
    });
    return tensors;
  }

  // torch's factories hand their caller a shallow copy of a tracked result, which takes over its
  // label.
  void expect_copy(const at::Tensor& t) {
    const Value* known = by_tensor_.find(t.unsafeGetTensorImpl());
    if (known != nullptr && is_tracked(t) && memory_of(t) != nullptr)
      by_memory_.at(memory_of(t), {}) = *known;
  }

 private:
  WeakMap<c10::TensorImpl, Value> by_tensor_;
  WeakMap<c10::StorageImpl, std::optional<Value>> by_memory_;
};

}  // namespace aleator::internal
