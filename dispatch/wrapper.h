// Defines a kind of tensor that intercepts every operator it meets: the C++ analogue of
// `__torch_function__`. Subclass `Wrapper` for the state of one tensor and `WrapperType` for the
// handler. examples/units.cc is a whole one.
//
// A wrapper holds one inner tensor, which may be another wrapper, and has no storage of its own.
// It sits above autograd, which records on the inner tensors: this is not a way to change
// gradients.
#pragma once

#include <c10/core/TensorImpl.h>

#include <atomic>
#include <concepts>
#include <optional>
#include <string>

#include "aleator/dispatch/call.h"
#include "aleator/dispatch/description.h"
#include "aleator/dispatch/internal/key.h"
#include "aleator/dispatch/internal/see_through.h"

namespace aleator {

// One instance for each kind of wrapper; it must outlive its tensors and its fast kernels.
//
// When a call holds several types, a type that is nested inside another waits for it. The rest are
// asked from the highest priority down, then in the order of the arguments.
class WrapperType {
 public:
  explicit WrapperType(std::string name, int priority = 0);
  virtual ~WrapperType() = default;
  WrapperType(const WrapperType&) = delete;
  WrapperType& operator=(const WrapperType&) = delete;

  const std::string& name() const { return name_; }
  int priority() const { return priority_; }

  // Returns the call's results, or nullopt to decline in favour of another type in the call.
  virtual std::optional<Values> handle(const Call& call) const = 0;

  // For language bindings, which give each new tensor of this type a class of their own.
  using Listener = void (*)(const at::Tensor& tensor);
  void on_new_tensor(Listener listener) const { listener_ = listener; }

 private:
  friend class Wrapper;
  std::string name_;
  int priority_;
  mutable std::atomic<Listener> listener_ = nullptr;
  // Shared by all tensors of the type, so that a helpful `data_ptr` error costs no allocation.
  mutable c10::ExtraMeta messages_;
};

// What a wrapper reports about itself, where that differs from its inner tensor.
struct Appearance {
  at::IntArrayRef sizes;
  at::IntArrayRef strides;
  int64_t storage_offset;
  caffe2::TypeMeta dtype;
};

class Wrapper : public internal::SeeThrough {
 public:
  ~Wrapper() override;

  const WrapperType& type() const { return *type_; }

  const at::Tensor& inner() const {
    // See Note [Wrappers and autograd].
    if (C10_UNLIKELY(autograd_meta() != nullptr)) const_cast<Wrapper*>(this)->follow_autograd();
    if (C10_UNLIKELY(is_deferred())) const_cast<Wrapper*>(this)->compute_inner();
    return inner_;
  }

  // The state of a `Derived`, made from `arguments`, as a tensor.
  template <std::derived_from<Wrapper> Derived, class... Arguments>
  static at::Tensor make(Arguments&&... arguments) {
    at::Tensor tensor(c10::make_intrusive<Derived>(std::forward<Arguments>(arguments)...));
    auto* wrapper = static_cast<Wrapper*>(tensor.unsafeGetTensorImpl());
    if (wrapper->inner_.requires_grad()) wrapper->mirror_autograd();
    if (const WrapperType::Listener listener = wrapper->type_->listener_) listener(tensor);
    return tensor;
  }

  // The outermost wrapper of `tensor`, or null for a plain tensor.
  static Wrapper* of(const at::TensorBase& tensor) {
    return tensor.key_set().has(internal::kKey)
               ? static_cast<Wrapper*>(tensor.unsafeGetTensorImpl())
               : nullptr;
  }

  // A wrapper like this one around `other`, which is shaped like the inner tensor: its detached
  // alias, or its gradient.
  virtual at::Tensor rewrap(at::Tensor other) const = 0;

  // False if the type knows of other wrappers that see writes to this one.
  virtual bool is_alone() const { return true; }

  // What a trace should say about this tensor as it is now; null for nothing.
  virtual c10::intrusive_ptr<Description> describe() const { return {}; }

  // What to print and to keep in a trace, if the inner tensor holds the values in some code.
  virtual at::Tensor values() const { return inner(); }

  // Whether a wrapper of this type lies anywhere beneath this one.
  bool hides(const WrapperType& type) const;

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool allow_changes) const final;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool allow_changes) const final;
  void release_resources() override;

 protected:
  Wrapper(const WrapperType& type, at::Tensor inner);
  Wrapper(const WrapperType& type, at::Tensor&& inner, const Appearance& appearance);

  // Call this after an operator wrote to the inner tensor, or to replace it.
  void reset(at::Tensor inner, const Appearance& appearance);

  // The next two are for types that take over from autograd_mirror.h; most need neither.
  virtual void mirror_autograd();
  virtual void adopt_custom_function();

  const at::Tensor& inner_unchecked() const { return inner_; }

  // While this is set, the inner tensor has no values yet, and reading it calls `compute_inner`.
  void set_deferred(bool deferred) { deferred_.store(deferred, std::memory_order_release); }
  bool is_deferred() const { return deferred_.load(std::memory_order_acquire); }
  virtual void compute_inner() {}

 private:
  void show(const Appearance& appearance);
  void follow_autograd();
  const char* tensorimpl_type_name() const final { return type_->name().c_str(); }

  at::Tensor inner_;
  const WrapperType* type_;
  std::atomic<bool> deferred_ = false;
};

}  // namespace aleator
