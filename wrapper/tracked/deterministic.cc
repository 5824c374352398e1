#include "aleator/wrapper/tracked/deterministic.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/interface/tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/layout.h"

namespace aleator::internal {
namespace {

NamedTensors numbered_arguments(const std::vector<at::Tensor>& arguments) {
  NamedTensors named;
  for (const at::Tensor& t : arguments) named.emplace_back(c10::str("argument ", named.size()), t);
  return named;
}

}  // namespace

struct BlackBox::State {
  struct Seen {
    PlateSet plates;
    Dependence dependence;
    // Those of a result that has no gradient.
    SourceSet jumps;
    bool tracked = false;
  } seen;
  // Of this call, for errors.
  std::vector<at::Tensor> arguments;
  // Each plain argument, and its version when the function got it.
  std::vector<std::pair<at::Tensor, int64_t>> revealed;
  // For a function with memory, where `seen` waits for the next call, under that state's mutex.
  std::shared_ptr<State> memory;
  std::mutex mutex;
};

BlackBox::BlackBox() : state_(std::make_shared<State>()) {}

BlackBox BlackBox::next_call() const {
  BlackBox call;
  call.state_->memory = state_;
  const std::lock_guard lock(state_->mutex);
  if (!has_closed_owner(state_->seen.dependence)) call.state_->seen = state_->seen;
  return call;
}

void BlackBox::see(const at::Tensor& argument) {
  if (!argument.defined()) return;
  const TensorLock lock(argument);
  check_readable(argument, "deterministic");
  state_->seen.tracked |= Tracked::of(argument) != nullptr;
  if (state_->memory) check_links(Link::Use::kRemember, plates_of(argument), "stateful");
  state_->arguments.push_back(argument);
  PlateSet& plates = state_->seen.plates;
  showing_plates(
      [&] {
        state_->memory ? plates.add(plates_of(argument), "deterministic")
                       : plates.add_newest(plates_of(argument), "deterministic");
      },
      [&] { return numbered_arguments(state_->arguments); });
  state_->seen.dependence.add(dependence_of(argument));
  Dependence with_jump = state_->seen.dependence;
  note_jump("a black box", state_->arguments, with_jump);
  state_->seen.jumps = unite(state_->seen.jumps, with_jump.jumps());
  check_plates(state_->seen.dependence, state_->seen.plates, "deterministic");
  if (!state_->memory) return;
  // The older copy is freed after the lock, since that may wait for Python's.
  State::Seen copy = state_->seen;
  const std::lock_guard memory_lock(state_->memory->mutex);
  std::swap(state_->memory->seen, copy);
}

at::Tensor BlackBox::reveal(const at::Tensor& argument) {
  if (Tracked::of(argument) == nullptr) return argument;
  const TensorLock lock(argument);
  FunctionScope scope("aleator::unwrap", argument);
  const PlateSet& plates = state_->seen.plates;
  at::Tensor plain = spread(follow(argument, plates), plates).contiguous();
  state_->revealed.emplace_back(plain, write_count(plain));
  return scope.returns(plain);
}

at::Tensor BlackBox::hide(const at::Tensor& result) const {
  for (const auto& [plain, version] : state_->revealed) {
    TORCH_CHECK(write_count(plain) == version,
                "deterministic: the function wrote to a tracked argument; write to a clone of it");
  }
  if (!state_->seen.tracked || !result.defined()) return result;
  // With the arguments, since the function may have read them without an operator.
  FunctionScope scope("aleator::deterministic", [&] {
    std::vector<at::Tensor> arguments;
    for (const auto& [plain, version] : state_->revealed) arguments.push_back(plain);
    return FunctionScope::Arguments{{"result", result}, {"arguments", arguments}};
  });
  const c10::DimVector leading = state_->seen.plates.sizes();
  TORCH_CHECK(result.dim() >= state_->seen.plates.size() &&
                  result.sizes().slice(0, leading.size()) == leading,
              "deterministic: the function returned the shape ", result.sizes(),
              ", which does not start with the plates ", state_->seen.plates,
              "; keep the leading dimensions of its arguments",
              plate_table(numbered_arguments(state_->arguments)));
  // A result can share memory with an argument, or with a buffer that the function reuses.
  const at::Tensor hidden = hide_dims(
      result.clone(), {state_->seen.plates.begin(), state_->seen.plates.end()}, "deterministic");
  Dependence dependence = state_->seen.dependence;
  if (!hidden.requires_grad() && at::GradMode::is_enabled()) {
    dependence.add_jumps(state_->seen.jumps);
    pass_black_box("deterministic", {}, hidden, dependence);
  }
  dependence.add(dependence_of(hidden));
  return scope.returns(fresh_result(physical_of(hidden), plates_of(hidden), std::move(dependence)));
}

}  // namespace aleator::internal
