#include "aleator/stochastic/loaded_step.h"

#include <ATen/ops/empty.h>
#include <absl/strings/str_join.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/text.h"
#include "aleator/dispatch/program/internal/native/loops.h"
#include "aleator/dispatch/trace/internal/literal.h"
#include "aleator/stochastic/distributions/internal/count_quantile.h"
#include "aleator/stochastic/internal/compiled/recorded_step.h"
#include "aleator/stochastic/internal/compiled/step_file.h"
#include "aleator/stochastic/internal/compiled/step_key.h"

namespace aleator {

using namespace internal;

struct LoadedStep::State {
  State(StepFile file, OptionalGenerator generator)
      : step(std::move(file.step)), names(std::move(file.names)), generator(std::move(generator)) {}

  std::string list_of_inputs() const {
    const auto append = [](std::string* out, const std::string& name) {
      *out += internal::quoted(name);
    };
    return names.inputs.empty() ? "none" : absl::StrJoin(names.inputs, ", ", append);
  }

  std::vector<at::Tensor> in_order(const TensorsByName& given) const {
    for (const auto& [name, tensor] : given) {
      TORCH_CHECK(std::ranges::count(names.inputs, name) > 0, "LoadedStep: it has no input ",
                  internal::quoted(name), "; its inputs are ", list_of_inputs());
    }
    std::vector<at::Tensor> inputs;
    for (const std::string& name : names.inputs) {
      const auto found = given.find(name);
      TORCH_CHECK(found != given.end() && found->second.defined(), "LoadedStep: the input ",
                  internal::quoted(name), " is missing; give each of ", list_of_inputs());
      check(name, found->second, std::ssize(inputs));
      inputs.push_back(found->second);
    }
    return inputs;
  }

  void check(const std::string& name, const at::Tensor& input, int64_t place) const {
    const at::Tensor& like = step.contents().copies[place];
    TORCH_CHECK(is_ordinary(input), "LoadedStep: the input ", internal::quoted(name),
                " is not a plain, dense tensor; give one");
    TORCH_CHECK(input.sizes() == like.sizes() && input.scalar_type() == like.scalar_type() &&
                    input.device() == like.device(),
                "LoadedStep: the input ", internal::quoted(name), " is ",
                tensor_text(input.scalar_type(), input.sizes()), " on ", input.device(),
                ", but the step was saved for ", tensor_text(like.scalar_type(), like.sizes()),
                " on ", like.device(), "; give that, or save a step for this one");
    TORCH_CHECK(
        !input.requires_grad() || !at::GradMode::is_enabled() ||
            std::ranges::count(step.contents().targets, place, &StepProgram::Target::input) > 0,
        "LoadedStep: the input ", internal::quoted(name),
        " requires grad, but the step was saved with no ",
        "gradient for it; detach it, or save a step whose input requires grad");
  }

  StepResult run(const std::vector<at::Tensor>& inputs) {
    const std::string reason = reason_not_to_compile(inputs);
    TORCH_CHECK(reason.empty(), "LoadedStep: ", reason, "; call it outside those");
    TORCH_CHECK(code_of(step.contents().program).differentiable || !at::GradMode::is_enabled(),
                "LoadedStep: it was saved after a call under no_grad, so it takes no gradient; ",
                "call it under no_grad, or save it after a training step");
    TORCH_CHECK(!step.is_stale(),
                "LoadedStep: a parameter has been given other memory, as by `to` ",
                "or `set_data`; load the step again, and change parameters with copy_");
    TORCH_CHECK(!step.writes_shared_memory(inputs),
                "LoadedStep: it writes to memory that an input shares; clone that input");
    // The loops check no shapes, so they wait until libtorch has run the file's program once.
    if (runs == 0) step.prepare_checked();
    if (runs == 1) step.prepare_native(std::nullopt);
    try {
      StepResult result = step.replay(inputs);
      runs = std::min(runs + 1, 2);
      return result;
    } catch (const GuardFailed&) {
      TORCH_CHECK(false, "LoadedStep: one of the model's checks or choices by value came out ",
                  "otherwise than when it was saved, as for a parameter out of range, a cost that ",
                  "is NaN or an index out of bounds; nothing has changed. Run the model itself on ",
                  "these inputs for the cause");
    }
  }

  RecordedStep step;
  StepNames names;
  OptionalGenerator generator;
  // It is never waited for under Python's lock.
  std::mutex mutex;
  int runs = 0;
  StepReport report;
};

LoadedStep LoadedStep::load(const std::filesystem::path& path, const Options& options) {
  Program::LoadOptions accepted{options.max_bytes, options.allow};
  accepted.allow.push_back(define_count_quantile());
  StepFile file = load_step(path, accepted, options.generator);
  const c10::InferenceMode usable_in_training(false);
  return LoadedStep(std::make_shared<State>(std::move(file), options.generator));
}

void LoadedStep::save(const std::filesystem::path& path) const {
  const std::lock_guard lock(state_->mutex);
  TORCH_CHECK(!state_->step.is_stale(), "save: a parameter has been given other memory; load the ",
              "step again, and change parameters with copy_");
  save_step(path, state_->step.contents(), state_->names, state_->generator);
}

at::Tensor LoadedStep::operator()(const TensorsByName& inputs) const {
  const std::vector<at::Tensor> ordered = state_->in_order(inputs);
  StepResult result;
  {
    const std::lock_guard lock(state_->mutex);
    result = state_->run(ordered);
    std::swap(state_->report, result.report);
  }
  if (at::GradMode::is_enabled()) result.deliver();
  return result.cost;
}

TensorsByName LoadedStep::parameters() const { return state_->names.parameters; }

std::vector<at::Tensor> LoadedStep::trained() const {
  std::vector<at::Tensor> all;
  for (const auto& [name, tensor] : state_->names.parameters) {
    const auto is_it = [&](const at::Tensor& known) { return known.is_same(tensor); };
    if (tensor.requires_grad() && std::ranges::none_of(all, is_it)) all.push_back(tensor);
  }
  return all;
}

TensorsByName LoadedStep::input_types() const {
  TensorsByName types;
  for (size_t i = 0; const at::Tensor& copy : state_->step.contents().copies)
    types[state_->names.inputs[i++]] = at::empty(copy.sizes(), copy.options().device(at::kMeta));
  return types;
}

TensorsByName LoadedStep::result_types() const {
  const Code& code = code_of(state_->step.contents().program);
  TensorsByName types;
  for (size_t i = code.outputs.size() - state_->names.results.size();
       const std::string& name : state_->names.results) {
    const Slot& slot = code.slots[code.outputs[i++]];
    types[name] = at::empty(slot.sizes, at::device(at::kMeta).dtype(slot.dtype));
  }
  return types;
}

TensorsByName LoadedStep::costs() const {
  const std::lock_guard lock(state_->mutex);
  return state_->report.costs;
}

TensorsByName LoadedStep::results() const {
  const std::lock_guard lock(state_->mutex);
  TensorsByName results;
  for (size_t i = 0; const at::Tensor& result : state_->report.results)
    results[state_->names.results[i++]] = result;
  return results;
}

}  // namespace aleator
