// Which of a module's own tensors another stands for, while `functional_call` has swapped them.
#pragma once

#include <ATen/core/Tensor.h>

#include "aleator/dispatch/trace/internal/weak_map.h"

namespace aleator::internal {

// For this thread, while it lives.
class Originals {
 public:
  Originals() : outer_(std::exchange(innermost_, this)) {}
  ~Originals() { innermost_ = outer_; }
  Originals(const Originals&) = delete;
  Originals& operator=(const Originals&) = delete;

  // `original` is undefined for a tensor that is known, and stands for nothing.
  void add(const at::Tensor& t, const at::Tensor& original) {
    known_.at(t.unsafeGetTensorImpl(), original);
  }
  const at::Tensor* find(const at::Tensor& t) { return known_.find(t.unsafeGetTensorImpl()); }

  // The tensor that `t` stands for or is a view of, or else `t`.
  static at::Tensor of(const at::Tensor& t) {
    for (Originals* one = innermost_; one != nullptr; one = one->outer_) {
      const at::Tensor* original = one->find(t);
      if (original != nullptr) return original->defined() ? *original : t;
    }
    return t.is_view() ? at::Tensor(t._base()) : t;
  }

 private:
  static inline thread_local Originals* innermost_ = nullptr;
  Originals* outer_;
  WeakMap<c10::TensorImpl, at::Tensor> known_;
};

}  // namespace aleator::internal
