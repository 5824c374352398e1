#include "aleator/stochastic/internal/record/checkpoints.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/graph_task.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/mode.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

at::Tensor state_of_generator(at::Generator generator) {
  const ModesVisible no_modes(nullptr);
  const std::lock_guard lock(generator.mutex());
  return generator.get_state();
}

// The model may write to what it is given.
at::Tensor copy_of_result(const at::Tensor& t) {
  if (!is_tracked(t)) return t.defined() ? t.clone() : t;
  at::Tensor copy = fresh_result(physical_of(t).clone(), plates_of(t), dependence_of(t));
  set_origin(copy, origin_of(t));
  follow_unrounded(t, copy, [](const at::Tensor& latent) { return latent; });
  return copy;
}

}  // namespace

bool may_be_recomputed() {
  const bool has_hooks = !at::SavedTensorDefaultHooks::get_tls_state().stack.empty();
  return in_custom_forward() || (has_hooks && host.in_checkpoint());
}

OutsideCheckpoint::OutsideCheckpoint(bool applies) {
  if (applies) was_outside_ = at::SavedTensorDefaultHooks::set_tracing(true);
}

OutsideCheckpoint::~OutsideCheckpoint() {
  if (was_outside_) at::SavedTensorDefaultHooks::set_tracing(*was_outside_);
}

Checkpoints::Checkpoints()
    : home_task_(torch::autograd::get_current_graph_task_id()),
      made_in_function_(in_custom_forward()) {}

bool Checkpoints::in_backward() const {
  const int task = torch::autograd::get_current_graph_task_id();
  return task != -1 && task != home_task_;
}

bool Checkpoints::in_function() const { return !made_in_function_ && in_custom_forward(); }

Checkpoints::Key Checkpoints::key_of(const std::string& name) {
  const at::Tensor state = state_of_generator(at::detail::getDefaultCPUGenerator());
  const std::string_view bytes(static_cast<const char*>(state.const_data_ptr()), state.nbytes());
  return {name, std::hash<std::string_view>()(bytes)};
}

bool Checkpoints::expect_repeat() {
  if (!may_be_recomputed()) return false;
  expected_ = true;
  return true;
}

std::vector<Checkpoints::Kept> Checkpoints::find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = kept_.find(key);
  return found == kept_.end() ? std::vector<Kept>() : found->second;
}

void Checkpoints::keep(const Key& key, Kept kept) {
  const std::lock_guard lock(mutex_);
  if (keeps_) kept_[key].push_back(std::move(kept));
}

void Checkpoints::forget() {
  decltype(kept_) freed_unlocked;
  const std::lock_guard lock(mutex_);
  keeps_ = false;
  kept_.swap(freed_unlocked);
}

at::Tensor Checkpoints::draw_once(const std::string& name,
                                  c10::function_ref<at::Tensor()> compute) {
  const Key key = key_of(name);
  if (is_repeating()) {
    std::vector<Kept> found = find(key);
    TORCH_CHECK(
        found.size() == 1, "sample '", name,
        "': a checkpoint is repeating this draw, and torch's random state does not tell which ",
        "one it was; keep preserve_rng_state on and do not seed inside, or draw outside the "
        "checkpoint");
    for (auto& [generator, state] : found[0].states) {
      const ModesVisible no_modes(nullptr);
      const std::lock_guard lock(generator.mutex());
      generator.set_state(state);
    }
    return copy_of_result(found[0].value);
  }
  at::Tensor value = compute();
  at::Generator cpu = at::detail::getDefaultCPUGenerator();
  // A draw that took nothing from the generator must still leave the next draw another key.
  if (key_of(name) == key) {
    // By an operator, so that a compiled step takes the same number.
    const ModesVisible no_modes(nullptr);
    at::empty({}, at::kInt).random_();
  }
  Kept kept{.value = copy_of_result(value), .states = {{cpu, state_of_generator(cpu)}}};
  if (value.defined() && !value.is_cpu() && !value.is_meta()) {
    const at::Generator& own = at::globalContext().defaultGenerator(value.device());
    kept.states.emplace_back(own, state_of_generator(own));
  }
  keep(key, std::move(kept));
  return value;
}

at::Tensor Checkpoints::merge_once(const at::Tensor& state,
                                   c10::function_ref<at::Tensor()> compute) {
  const PlateSet& plates = plates_of(state);
  const Key key(std::nullopt, plates[plates.size() - 1].id());
  for (const Kept& kept : find(key)) {
    if (plates_of(kept.argument) == plates && kept.argument.dtype() == state.dtype() &&
        physical_of(kept.argument).equal(physical_of(state)))
      return copy_of_result(kept.value);
  }
  const bool repeats = may_be_recomputed();
  const OutsideCheckpoint outside(repeats);
  at::Tensor merged = compute();
  if (repeats)
    keep(key, {copy_of_result(merged), make_tracked(physical_of(state).clone(), plates, {})});
  return merged;
}

}  // namespace aleator::internal
