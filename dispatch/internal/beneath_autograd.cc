#include "aleator/dispatch/internal/beneath_autograd.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>

#include <mutex>

#include "aleator/dispatch/internal/hook.h"
#include "aleator/dispatch/internal/key.h"

namespace aleator::internal {
namespace {

thread_local BeneathAutograd::Handler* kernel_handler = nullptr;
thread_local const PartWatch* innermost_watch = nullptr;

void listen_beneath(BeneathAutograd::Handler* handler, const PartWatch* watch) {
  kernel_handler = handler;
  innermost_watch = watch;
  c10::impl::tls_set_dispatch_key_included(kKeyBeneathAutograd,
                                           handler != nullptr || watch != nullptr);
}

Values run_beneath(const Call& call, c10::DispatchKeySet keys) {
  if (innermost_watch != nullptr) return innermost_watch->show(call, keys);
  BeneathAutograd::Handler* handler = kernel_handler;
  const BeneathAutograd out_of_sight(nullptr);
  return handler->handle_kernel(call, [&] {
    Values own = call.arguments().vec();
    call.op().redispatchBoxed(keys.remove(kKeyBeneathAutograd), &own);
    return own;
  });
}

void hook_beneath(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Values* stack) {
  const ModesVisible no_modes(nullptr);
  // A watch has passed the call on, or torch has copied its thread-local keys to another thread.
  if (kernel_handler == nullptr && innermost_watch == nullptr)
    return op.redispatchBoxed(keys.remove(kKeyBeneathAutograd), stack);
  const Call call(op, torch::jit::last(*stack, op.schema().arguments().size()));
  return_results(call, run_beneath(call, keys), *stack);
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
                "compile, decompose: another library has taken the dispatch key ",
                kKeyBeneathAutograd,
                "; do without that library, or without compiled steps and traces");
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

PartWatch::PartWatch(Mode& mode) : mode_(&mode), outer_(innermost_watch) {
  [[maybe_unused]] static const bool installed = (install_hook_beneath(), true);
  listen_beneath(kernel_handler, this);
}

PartWatch::PartWatch(std::nullptr_t) : outer_(innermost_watch) {
  if (outer_ != nullptr) listen_beneath(kernel_handler, nullptr);
}

PartWatch::~PartWatch() {
  if (innermost_watch != outer_) listen_beneath(kernel_handler, outer_);
}

Values PartWatch::show(Call call, c10::DispatchKeySet keys) const {
  listen_beneath(kernel_handler, outer_);
  const auto restore = c10::make_scope_exit([&] { listen_beneath(kernel_handler, this); });
  call.mode_ = mode_;
  call.keys_ = keys;
  return mode_->handle(call);
}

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
  if (handler != outer_) listen_beneath(handler, innermost_watch);
}

BeneathAutograd::~BeneathAutograd() {
  if (kernel_handler != outer_) listen_beneath(outer_, innermost_watch);
}

BeneathAutograd::Handler* BeneathAutograd::handler() { return kernel_handler; }

}  // namespace aleator::internal
