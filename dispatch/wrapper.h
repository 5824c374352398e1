// Defines a kind of tensor that intercepts every operator it meets: the C++ analogue of
// `__torch_function__`. Subclass `Wrapper` for the state of one tensor, and `WrapperType` for the
// handler. examples/units.cc is a whole one.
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
namespace internal {
class SharedAutograd;
}

// The handler of one kind of wrapper. Make one instance, which must outlive its tensors and its
// fast kernels.
//
// When a call holds several types, a type that is nested inside another waits for it. The rest are
// asked from the highest priority down, then in the order of the arguments.
class WrapperType {
 public:
  // Makes a type with this `priority`. `name` is for errors and traces. Errors end with `way_out`,
  // which says how to get a plain tensor from one of this type.
  explicit WrapperType(std::string name, int priority = 0,
                       std::string way_out = "take its values with Wrapper::of(t)->values()");
  virtual ~WrapperType() = default;
  WrapperType(const WrapperType&) = delete;
  WrapperType& operator=(const WrapperType&) = delete;

  // Returns the name.
  const std::string& name() const { return name_; }
  // Returns the priority.
  int priority() const { return priority_; }
  // Returns how to get a plain tensor, as errors put it.
  const std::string& way_out() const { return way_out_; }

  // Returns the results of `call`, or `std::nullopt` to decline in favour of another type in the
  // call. A handler usually takes its own wrappers off with `map_tensors`, calls `Call::run`, and
  // wraps the results. The operator throws if every type declines.
  virtual std::optional<Values> handle(const Call& call) const = 0;

  // A function that is told of a new tensor.
  using Listener = void (*)(const at::Tensor& tensor);
  // Makes `Wrapper::make` call `listener` on each new tensor of this type, in place of any earlier
  // listener. It is for language bindings, which give such tensors a class of their own.
  void on_new_tensor(Listener listener) const { listener_ = listener; }

 private:
  friend class Wrapper;
  std::string name_;
  int priority_;
  std::string way_out_;
  mutable std::atomic<Listener> listener_ = nullptr;
  // Shared by all tensors of the type, so that a helpful `data_ptr` error costs no allocation.
  mutable c10::ExtraMeta messages_;
};

// What a wrapper reports about itself, where that differs from its inner tensor.
struct Appearance {
  // The shape to report.
  at::IntArrayRef sizes;
  // The strides to report.
  at::IntArrayRef strides;
  // The storage offset to report.
  int64_t storage_offset;
  // The dtype to report.
  caffe2::TypeMeta dtype;

  // Returns that of `tensor`, which must outlive it.
  static Appearance of(const at::Tensor& tensor) {
    return {tensor.sizes(), tensor.strides(), tensor.storage_offset(), tensor.dtype()};
  }
};

// The state of one wrapped tensor. A wrapper holds one inner tensor, which may be another wrapper,
// and has no storage of its own. It sits above autograd, which records on the inner tensors, so it
// is not a way to change gradients.
//
//   struct Units : Wrapper {
//     Units(at::Tensor value, int power) : Wrapper(units_type, std::move(value)), power(power) {}
//     at::Tensor rewrap(at::Tensor other) const override { return make<Units>(other, power); }
//     int power;
//   };
//   at::Tensor side = Wrapper::make<Units>(at::ones(2), 1);
//
// A wrapper like that one, which shows its inner tensor as it is, is *transparent*. It has the
// inner tensor's place in autograd, so it can be a module's parameter: optimisers, hooks, custom
// Functions, `to` and `torch::save` all work. Its `grad()` is wrapped as it is, and hooks and
// `autograd::grad` give plain gradients. For values that are computed from several tensors, such as
// codes and a scale, see `CompoundWrapper`.
class Wrapper : public internal::SeeThrough {
 public:
  ~Wrapper() override;

  // Returns the type that handles this wrapper's calls.
  const WrapperType& type() const { return *type_; }

  // Returns the inner tensor, computing it first if it was deferred. If a custom autograd Function
  // returned a wrapper that is not transparent, it calls `adopt_custom_function`.
  const at::Tensor& inner() const {
    // See Note [Wrappers and autograd].
    if (C10_UNLIKELY(autograd_meta() != nullptr)) const_cast<Wrapper*>(this)->follow_autograd();
    if (C10_UNLIKELY(is_deferred())) const_cast<Wrapper*>(this)->compute_inner();
    return inner_;
  }

  // Constructs a `Derived` from `arguments`, and returns it as a tensor.
  template <std::derived_from<Wrapper> Derived, class... Arguments>
  static at::Tensor make(Arguments&&... arguments) {
    at::Tensor tensor(c10::make_intrusive<Derived>(std::forward<Arguments>(arguments)...));
    auto* wrapper = static_cast<Wrapper*>(tensor.unsafeGetTensorImpl());
    wrapper->start_autograd(/*has_own_values=*/!requires {
      requires std::same_as<decltype(&Derived::values), decltype(&Wrapper::values)>;
    });
    if (const WrapperType::Listener listener = wrapper->type_->listener_) listener(tensor);
    return tensor;
  }

  // Returns the outermost wrapper of `tensor`, or null for a plain tensor.
  static Wrapper* of(const at::TensorBase& tensor) {
    return tensor.key_set().has(internal::kKey)
               ? static_cast<Wrapper*>(tensor.unsafeGetTensorImpl())
               : nullptr;
  }

  // Returns a wrapper like this one around `other`, which is shaped like the inner tensor: its
  // detached alias, or its gradient.
  virtual at::Tensor rewrap(at::Tensor other) const = 0;

  // Returns false if the type knows of other wrappers that see writes to this one.
  virtual bool is_alone() const { return true; }

  // Returns what a trace should say about this tensor as it is now, or null for nothing.
  virtual c10::intrusive_ptr<Description> describe() const { return {}; }

  // Returns what to print and to keep in a trace. Override it if the inner tensor holds the values
  // in some code, as a packed tensor's does.
  virtual at::Tensor values() const { return inner(); }

  // Returns whether it shows its inner tensor as it is.
  bool is_transparent() const { return is_transparent_; }

  // Returns every tensor that it holds, the inner one first.
  virtual c10::ArrayRef<at::Tensor> parts() const { return inner_; }

  // Returns whether `set_data` may give it the parts and the shape of `other`. It keeps any state
  // of its own. By default, a transparent wrapper takes a plain tensor, or a wrapper of its type
  // that has the same description.
  virtual bool can_take(const at::Tensor& other) const;

  // Returns whether a wrapper of this `type` lies anywhere beneath this one.
  bool hides(const WrapperType& type) const;

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool allow_changes) const final;
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool allow_changes) const final;
  void release_resources() override;
  void shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& impl) override;
  const c10::Storage& storage() const final;

 protected:
  // Wraps `inner`, and reports its shape and dtype. Throws if `inner` is undefined, or is a sparse,
  // quantized, nested or mkldnn tensor.
  Wrapper(const WrapperType& type, at::Tensor inner);
  // Wraps `inner`, and reports `appearance` instead. Throws for the same tensors.
  Wrapper(const WrapperType& type, at::Tensor&& inner, const Appearance& appearance);

  // Replaces the inner tensor and the appearance. Also call it after an operator wrote to `inner`.
  void reset(at::Tensor inner, const Appearance& appearance);

  // Returns whether `other` is a wrapper of this type, with the same description.
  bool is_described_as(const at::Tensor& other) const;

  // Is called once, when the wrapper has been made. `has_own_values` says whether its class
  // overrides `values`.
  virtual void start_autograd(bool has_own_values);
  // Gives a wrapper that is not transparent a `grad_fn` that leads to the inner tensor's, for the
  // parts of autograd that bypass the dispatcher. Most types need not override it.
  virtual void mirror_autograd();
  // Is called once a custom autograd Function has returned such a wrapper. It throws, since the
  // gradient would be lost, unless a type that can pass the gradient on overrides it.
  virtual void adopt_custom_function();

  // Returns the inner tensor as it is, without computing it or looking at autograd.
  const at::Tensor& inner_unchecked() const { return inner_; }

  // Says whether the inner tensor has no values yet, so that `inner` must call `compute_inner`.
  void set_deferred(bool deferred) { deferred_.store(deferred, std::memory_order_release); }
  // Returns whether the inner tensor has no values yet.
  bool is_deferred() const { return deferred_.load(std::memory_order_acquire); }
  // Computes a deferred inner tensor. An override ends with `set_deferred(false)`.
  virtual void compute_inner() {}

 private:
  friend class internal::SharedAutograd;

  void show(const Appearance& appearance);
  // Makes a transparent wrapper and its inner tensor agree, after a change to either.
  void share_autograd();
  // Catches up with what autograd did to the wrapper itself, past the dispatcher.
  virtual void follow_autograd();
  const char* tensorimpl_type_name() const final { return type_->name().c_str(); }

  at::Tensor inner_;
  const WrapperType* type_;
  std::atomic<bool> deferred_ = false;
  bool is_transparent_ = false;
};

}  // namespace aleator
