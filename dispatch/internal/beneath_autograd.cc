#include "aleator/dispatch/internal/beneath_autograd.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <mutex>

#include "aleator/dispatch/internal/key.h"

namespace aleator::internal {
namespace {

thread_local BeneathAutograd::Handler* kernel_handler = nullptr;

void set_kernel_handler(BeneathAutograd::Handler* handler) {
  kernel_handler = handler;
  c10::impl::tls_set_dispatch_key_included(kKeyBeneathAutograd, handler != nullptr);
}

void hook_beneath(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Values* stack) {
  BeneathAutograd::Handler* handler = kernel_handler;
  const BeneathAutograd out_of_sight(nullptr);
  const ModesVisible no_modes(nullptr);
  keys = keys.remove(kKeyBeneathAutograd);
  // torch may have copied its thread-local keys to another thread.
  if (handler == nullptr) return op.redispatchBoxed(keys, stack);
  const size_t count = op.schema().arguments().size();
  const Call call(op, torch::jit::last(*stack, count));
  Values results = handler->handle_kernel(call, [&] {
    Values own = call.arguments().vec();
    op.redispatchBoxed(keys, &own);
    return own;
  });
  torch::jit::drop(*stack, count);
  for (c10::IValue& result : results) stack->push_back(std::move(result));
}

// The registrations are never undone.
constinit std::mutex registrations_mutex;
std::vector<c10::RegistrationHandleRAII>& registrations_beneath() {
  static auto* const all = new std::vector<c10::RegistrationHandleRAII>();
  return *all;
}

void install_hook_beneath() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  if (const std::lock_guard lock(registrations_mutex); registrations_beneath().empty()) {
    TORCH_CHECK(!dispatcher.hasBackendFallbackForDispatchKey(kKeyBeneathAutograd),
                "compile: another library has taken the dispatch key ", kKeyBeneathAutograd,
                "; do without that library, or use a Graph for each step");
    registrations_beneath().push_back(dispatcher.registerFallback(
        kKeyBeneathAutograd, c10::KernelFunction::makeFromBoxedFunction<&hook_beneath>(),
        "Aleator's recorder"));
  }
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name))
      BeneathAutograd::cover(*op);
  }
}

}  // namespace

// A kernel that serves all back ends, as that of `copy_` does, comes before a fallback.
void BeneathAutograd::cover(const c10::OperatorHandle& op) {
  using c10::DispatchKey;
  const std::lock_guard lock(registrations_mutex);
  if (op.hasKernelForDispatchKey(kKeyBeneathAutograd) ||
      op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) ||
      !(op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) ||
        op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional))) {
    return;
  }
  registrations_beneath().push_back(c10::Dispatcher::singleton().registerImpl(
      op.operator_name(), kKeyBeneathAutograd,
      c10::KernelFunction::makeFromBoxedFunction<&hook_beneath>(), std::nullopt, nullptr,
      "Aleator's recorder"));
}

BeneathAutograd::BeneathAutograd(Handler* handler) : outer_(kernel_handler) {
  if (handler != nullptr) install_hook_beneath();
  if (handler != outer_) set_kernel_handler(handler);
}

BeneathAutograd::~BeneathAutograd() {
  if (kernel_handler != outer_) set_kernel_handler(outer_);
}

BeneathAutograd::Handler* BeneathAutograd::handler() { return kernel_handler; }

}  // namespace aleator::internal
