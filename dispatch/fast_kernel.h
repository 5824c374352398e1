// Lets a wrapper type serve one operator without boxing its arguments. This header is slow to
// compile, so `aleator/aleator.h` leaves it out.
#pragma once

#include <ATen/core/boxing/impl/boxing.h>

#include <string_view>

#include "aleator/dispatch/internal/hook.h"
#include "aleator/dispatch/mode.h"

namespace aleator {

// An operator that takes these arguments and returns a tensor. Its `call` dispatches it again.
template <class... Arguments>
using Operator = c10::TypedOperatorHandle<at::Tensor(Arguments...)>;

namespace internal {

// Finds the one wrapper type among a call's arguments.
class SoleType {
 public:
  const WrapperType* get() const { return several_ ? nullptr : type_; }

  void see(const at::Tensor& tensor) {
    if (const Wrapper* wrapper = Wrapper::of(tensor)) {
      several_ |= type_ != nullptr && type_ != &wrapper->type();
      type_ = &wrapper->type();
    }
  }
  void see(const std::optional<at::Tensor>& tensor) {
    if (tensor) see(*tensor);
  }
  template <class Other>
  void see(const Other& /*argument*/) {
    static_assert(!std::is_convertible_v<Other, at::ITensorListRef> &&
                      !std::is_same_v<Other, c10::List<std::optional<at::Tensor>>>,
                  "an operator that takes a list of tensors cannot have a fast kernel");
  }

 private:
  const WrapperType* type_ = nullptr;
  bool several_ = false;
};

template <class... Arguments>
class FastEntry final : public c10::OperatorKernel {
 public:
  using Kernel = at::Tensor (*)(const Operator<Arguments...>&, Arguments...);

  FastEntry(const c10::OperatorHandle& op, const FastKernels& kernels)
      : op_(op.typed<at::Tensor(Arguments...)>()), kernels_(&kernels) {}

  static c10::KernelFunction make(const c10::OperatorHandle& op, const FastKernels& kernels) {
    return c10::KernelFunction::makeFromUnboxedFunctor<false, FastEntry>(
        std::make_unique<FastEntry>(op, kernels));
  }

  at::Tensor operator()(c10::DispatchKeySet keys, Arguments... arguments) {
    if (any_mode_active()) return run_modes(arguments...);
    SoleType type;
    (type.see(arguments), ...);
    const auto kernel = reinterpret_cast<Kernel>(kernels_->find(type.get()));
    if (kernel != nullptr) {
      at::Tensor result = kernel(op_, arguments...);
      if (result.defined()) return result;
    }
    Values stack = c10::impl::boxArgs<Arguments...>(std::forward<Arguments>(arguments)...);
    hook(op_, keys, &stack);
    return std::move(stack[0]).toTensor();
  }

 private:
  // Most modes pass a call on as it is, which then needs no stack of arguments, and no unboxing.
  at::Tensor run_modes(const Arguments&... arguments) const {
    const std::array<c10::IValue, sizeof...(Arguments)> boxed{c10::IValue(arguments)...};
    const auto run = [&] { return op_.call(arguments...); };
    Call call(op_, boxed);
    call.run_unboxed_ = run;
    Values results = ModesVisible::run_innermost(call);
    check_results(call, results);
    return std::move(results[0]).toTensor();
  }

  Operator<Arguments...> op_;
  const FastKernels* kernels_;
};

// Looks up "aten::add.Tensor", and checks that it can have a fast kernel.
c10::OperatorHandle find_for_fast_kernel(std::string_view name);

}  // namespace internal

// Makes `kernel` serve the operator `name` for wrappers of this `type`. `name` includes any
// overload, as in "aten::add.Tensor". Like all of torch's registration, do this before threads
// start.
//
//   at::Tensor negate(const Operator<const at::Tensor&>& op, const at::Tensor& x) {
//     return wrap_mine(op.call(unwrap_mine(x)));
//   }
//   void register_mine() { register_fast_kernel(my_type, "aten::neg", &negate); }
//
// A fast kernel is only a short cut. It runs when no mode is on and every wrapper in the call is of
// its type, and it may return an undefined tensor to send the call to `WrapperType::handle`. It is
// for operators that take no list of tensors and return one tensor without writing to any.
//
// Throws if `kernel` is null, if there is no such operator, if the operator writes to an argument,
// if the kernel's arguments are not those of the operator's C++ signature, or if `type` already has
// a kernel for it.
template <class... Arguments>
void register_fast_kernel(const WrapperType& type, std::string_view name,
                          at::Tensor (*kernel)(const Operator<Arguments...>&, Arguments...)) {
  TORCH_CHECK(kernel != nullptr, "register_fast_kernel: the kernel for ", name, " is null");
  const c10::OperatorHandle op = internal::find_for_fast_kernel(name);
  (void)op.typed<at::Tensor(Arguments...)>();  // Throws, with both signatures, if they differ.
  internal::FastKernels::add(op, &type, reinterpret_cast<internal::FastKernels::Erased>(kernel),
                             &internal::FastEntry<Arguments...>::make);
}

}  // namespace aleator
