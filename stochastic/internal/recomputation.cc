#include "aleator/stochastic/internal/recomputation.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/SavedTensorHooks.h>
#include <torch/csrc/autograd/graph_task.h>

#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/mode.h"

namespace aleator::internal {
namespace {

at::Tensor state_of_generator(at::Generator generator) {
  const ModesVisible no_modes(nullptr);
  const std::lock_guard lock(generator.mutex());
  return generator.get_state();
}

}  // namespace

bool may_be_recomputed() {
  return !at::SavedTensorDefaultHooks::get_tls_state().stack.empty() || in_custom_forward();
}

OutsideCheckpoint::OutsideCheckpoint()
    : was_outside_(at::SavedTensorDefaultHooks::set_tracing(true)) {}
OutsideCheckpoint::~OutsideCheckpoint() { at::SavedTensorDefaultHooks::set_tracing(was_outside_); }

Recomputation::Recomputation()
    : home_task_(torch::autograd::get_current_graph_task_id()),
      made_in_function_(in_custom_forward()) {}

bool Recomputation::in_backward() const {
  const int task = torch::autograd::get_current_graph_task_id();
  return task != -1 && task != home_task_;
}

bool Recomputation::in_function() const { return !made_in_function_ && in_custom_forward(); }

Recomputation::Key Recomputation::key_of(const std::string& name) {
  const at::Tensor state = state_of_generator(at::detail::getDefaultCPUGenerator());
  const std::string_view bytes(static_cast<const char*>(state.const_data_ptr()), state.nbytes());
  return {name, std::hash<std::string_view>()(bytes)};
}

void Recomputation::remember(const Key& key, const at::Tensor& value) {
  at::Generator cpu = at::detail::getDefaultCPUGenerator();
  // A draw that took nothing from it must still leave the next one another key.
  if (key_of(key.first) == key) {
    const std::lock_guard lock(cpu.mutex());
    cpu.get<at::CPUGeneratorImpl>()->random();
  }
  Drawn drawn{value, {{cpu, state_of_generator(cpu)}}};
  if (!value.is_cpu() && !value.is_meta()) {
    const at::Generator& own = at::globalContext().defaultGenerator(value.device());
    drawn.states.emplace_back(own, state_of_generator(own));
  }
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = drawn_.try_emplace(key, std::move(drawn));
  place->second.ambiguous = !is_new;
}

at::Tensor Recomputation::recall(const std::string& name) {
  const Key key = key_of(name);
  std::unique_lock lock(mutex_);
  const auto found = drawn_.find(key);
  TORCH_CHECK(
      found != drawn_.end() && !found->second.ambiguous, "sample '", name,
      "': a checkpoint is repeating this draw, and torch's random state does not tell which ",
      "one it was; keep preserve_rng_state on and do not seed inside, or draw outside the "
      "checkpoint");
  Drawn drawn = found->second;
  lock.unlock();
  const ModesVisible no_modes(nullptr);
  for (auto& [generator, state] : drawn.states) {
    const std::lock_guard generator_lock(generator.mutex());
    generator.set_state(state);
  }
  return drawn.value;
}

}  // namespace aleator::internal
