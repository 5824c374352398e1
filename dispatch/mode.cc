#include "aleator/dispatch/mode.h"

#include <c10/core/AutogradState.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "aleator/dispatch/internal/key.h"

namespace aleator {
namespace {

thread_local ModeScope* innermost_scope = nullptr;
// While a scope is open, backward passes stay on its thread, even on a device, so that it sees
// them.
thread_local int open_scopes = 0;
thread_local bool autograd_had_threads = true;

// The key is included while a mode is on. It is never excluded: that would hide wrappers as well.
void set_innermost(ModeScope* scope) {
  innermost_scope = scope;
  c10::impl::tls_set_dispatch_key_included(internal::kKey, scope != nullptr);
}

}  // namespace

ModeScope::ModeScope(Mode& mode) : mode_(mode), outer_(innermost_scope) {
  internal::install_hook_for_modes();
  set_innermost(this);
  if (open_scopes++ > 0) return;
  c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  autograd_had_threads = autograd.get_multithreading_enabled();
  autograd.set_multithreading_enabled(false);
}

ModeScope::~ModeScope() {
  // Scopes on the heap can end out of order, so look for this one anywhere in the chain.
  ModeScope** link = &innermost_scope;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
  set_innermost(innermost_scope);
  if (open_scopes == 0) return;
  if (--open_scopes == 0)
    c10::AutogradState::get_tls_state().set_multithreading_enabled(autograd_had_threads);
}

Values Call::decompose() const {
  TORCH_CHECK(mode_ != nullptr, name(),
              ": decompose() is for a mode's handler; elsewhere use run(), or decompose(mode)");
  return decompose(*mode_);
}

Values Call::decompose(Mode& mode) const {
  if (!is_composite()) return run();
  const internal::PartWatch watch(mode);
  return run();
}

namespace internal {

bool any_mode_active() { return innermost_scope != nullptr; }

ModesVisible::ModesVisible(ModeScope* innermost) : previous_(innermost_scope) {
  if (innermost != previous_) set_innermost(innermost);
}

ModesVisible::~ModesVisible() {
  if (innermost_scope != previous_) set_innermost(previous_);
}

void ModesVisible::for_each(c10::function_ref<void(Mode&)> visit) {
  for (ModeScope* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    visit(scope->mode_);
  }
}

Values ModesVisible::run_innermost(Call& call) {
  ModeScope& scope = *innermost_scope;
  const ModesVisible outer_modes(scope.outer_);
  call.mode_ = &scope.mode_;
  return scope.mode_.handle(call);
}

}  // namespace internal
}  // namespace aleator
