#include "aleator/dispatch/program/internal/recording/step_recorder.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/graph_task.h>

#include "aleator/dispatch/internal/key.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/trace/internal/literal.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {
namespace {

using Use = Storages::Use;

constexpr const char* kReseeds =
    "it seeds or restores a generator, as a checkpoint around random calls does; do that outside "
    "the model";

// Aleator's functions whose work is not done by operators.
constexpr std::array<std::string_view, 6> kBlackBoxes = {
    "aleator::deterministic", "aleator::foreign",   "aleator::from_dlpack",
    "aleator::pack",          "aleator::to_dlpack", "aleator::unpack"};

// Tensor arguments whose memory a composite operator reads without any call.
constexpr std::array<std::string_view, 3> kReadDirectly = {"batch_sizes", "input_lengths",
                                                           "tensor_indices_or_sections"};

bool is_plain_one_hot(const Call& call) {
  if (aten_name(call) != "one_hot") return false;
  const at::Tensor& classes = call.arguments()[0].toTensor();
  return is_ordinary(innermost(classes)) && classes.scalar_type() == at::kLong &&
         call.arguments()[1].toInt() > 0;
}

// torch's own reads the least and the greatest class, to check them. `scatter` checks them too.
Values one_hot_without_reads(const Call& call) {
  const at::Tensor classes = call.arguments()[0].toTensor().unsqueeze(-1);
  c10::DimVector sizes(classes.sizes());
  sizes.back() = call.arguments()[1].toInt();
  return {classes.new_zeros({}).expand(sizes).scatter(-1, classes, 1)};
}

// It only marks a place for the profiler, which has no place in a replay.
bool is_label(const Call& call) { return call.name().starts_with("profiler::"); }

Use use_of(const Call& call, size_t argument) {
  const OperatorTraits traits = traits_of(call.op());
  if (traits.views || traits.changes_view || (argument == 0 && traits.copies_form))
    return Use::kForm;
  const std::string_view name = aten_name(call);
  const bool fills = traits.sampler || name == "copy_" || name == "fill_" || name == "zero_";
  return call.writes(argument) && (fills || call.schema().arguments()[argument].is_out())
             ? Use::kOverwrite
             : Use::kRead;
}

// Its result follows from the shapes alone.
bool makes_constant(const Call& call) {
  const OperatorTraits traits = traits_of(call.op());
  return traits.is_factory && !traits.random && !traits.uninitialized &&
         (traits.copies_form || tensors_in(call.arguments()).empty());
}

}  // namespace

StepRecorder::StepRecorder(std::optional<at::Generator> own,
                           std::function<void(const at::Tensor&)> on_write,
                           std::string (*complaint)())
    : on_write_(std::move(on_write)), complaint_(complaint) {
  const at::Generator& standard = at::detail::getDefaultCPUGenerator();
  generators_.emplace_back(standard);
  if (own && *own != standard) generators_.emplace_back(*own);
  beneath_.emplace(static_cast<BeneathAutograd::Handler*>(this));
  above_.emplace(static_cast<Mode&>(*this));
  // Other fast paths write through pointers, unseen. This one still does all its work by operators.
  by_operators_.emplace(FastPath::kGradientOfMean);
}

StepRecorder* StepRecorder::current() {
  return static_cast<StepRecorder*>(BeneathAutograd::handler());
}

void StepRecorder::note_break(GraphBreak graph_break) {
  if (!graph_break_ || (graph_break_->may_be_one_off && !graph_break.may_be_one_off))
    graph_break_ = std::move(graph_break);
}

void StepRecorder::begin(const FunctionCall& function) {
  functions_.push_back(function.name);
  if (std::ranges::count(kBlackBoxes, function.name) == 0) return;
  note_break({c10::str("it calls ", function.name,
                       ", whose work is a black box; write that part with torch's operators")});
}

void StepRecorder::end(c10::ArrayRef<c10::IValue> /*results*/, bool /*failed*/) {
  functions_.pop_back();
}

void StepRecorder::check_tensors(c10::ArrayRef<c10::IValue> values) {
  for_each_tensor(values, [&](const at::Tensor& tensor) {
    if (const Wrapper* wrapper = Wrapper::of(tensor)) {
      (void)wrapper->inner();
      for (const at::Tensor& part : wrapper->parts()) check_tensors(c10::IValue(part));
    } else if (!is_ordinary(tensor) && !tensor._is_zerotensor()) {
      note_break({"it uses a sparse, quantized, nested or subclass tensor; use dense ones"});
    }
  });
}

Values StepRecorder::handle(const Call& call) {
  if (is_broken()) return call.run();
  check_tensors(call.arguments());
  if (!call.name().starts_with("aten::") && !is_label(call)) BeneathAutograd::cover(call.op());
  if (call.name() == kLastCallBeforeExport)
    note_break(
        {"it reads a tensor's values, as tolist, numpy and print do; do that outside the model"});
  called_ = call.name();
  for (const std::string_view name : kReadDirectly) {
    const c10::IValue* given = argument_named(call, name);
    if (given != nullptr && given->isTensor())
      note_break(
          {c10::str(called_, " reads the values of its ", name, "; give a list, or a mask")});
  }
  Values results;
  try {
    results = is_plain_one_hot(call) ? one_hot_without_reads(call) : call.run();
  } catch (...) {
    // A checkpoint throws to stop repeating the model early.
    if (torch::autograd::get_current_graph_task_id() == -1)
      note_break({c10::str("it goes on after ", call.name(), " threw; do not catch errors in it")});
    throw;
  }
  check_tensors(results);
  if (is_broken() || !traits_of(call.op()).is_factory) return results;
  const BeneathAutograd unrecorded(nullptr);
  const ModesVisible no_modes(nullptr);
  for_each_tensor(results, [&](const at::Tensor& result) {
    const auto is_its_base = [&](const at::Tensor& t) { return share_memory(t, result); };
    if (is_ordinary(innermost(result)) &&
        std::ranges::none_of(tensors_in(call.arguments()), is_its_base))
      storages_.note_new(innermost(result), makes_constant(call));
  });
  return results;
}

at::Generator StepRecorder::spare_generator(const at::Generator& copy) {
  const auto known = std::ranges::find(spares_, copy.device(), &at::Generator::device);
  return known != spares_.end() ? *known : spares_.emplace_back(copy);
}

GeneratorWatch* StepRecorder::check_generator(const Call& call) {
  at::Device device = at::kCPU;
  for_each_tensor(call.arguments(),
                  [&](const at::Tensor& t) { device = t.is_cpu() ? device : t.device(); });
  const c10::IValue* given = argument_named(call, "generator");
  const at::Generator& standard = at::globalContext().defaultGenerator(device);
  const at::Generator used =
      given != nullptr && given->isGenerator() ? given->toGenerator() : standard;
  const auto known = std::ranges::find(generators_, used, &GeneratorWatch::generator);
  if (known != generators_.end()) {
    if (known->was_set()) note_break({kReseeds});
    return &*known;
  }
  if (used != standard && std::ranges::find(spares_, used) == spares_.end()) {
    note_break({"it draws from a generator of its own; use the default one, or give it to compile",
                /*may_be_one_off=*/true});
    return nullptr;
  }
  return &generators_.emplace_back(used);
}

// Returns whether what the call reads may differ from step to step.
bool StepRecorder::touch_arguments(const Call& call) {
  // Python makes a tensor from numbers with the hook switched off, and then announces it.
  const bool is_from_numbers =
      aten_name(call) == "lift_fresh" ||
      (c10::impl::tls_is_dispatch_key_excluded(kKey) && aten_name(call) == "copy_");
  bool varies = traits_of(call.op()).random || aten_name(call).empty();
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    const Use use = use_of(call, i);
    for_each_tensor(call.arguments()[i], [&](const at::Tensor& tensor) {
      if (wrapped_number(tensor)) return;
      if (!is_ordinary(tensor) || tensor.is_conj() || tensor.is_neg() || tensor.is_meta())
        return note_break({"it uses a quantized, conjugated or meta tensor; use ordinary ones"});
      if (is_from_numbers && !storages_.knows(tensor) && tensor.storage().resizable())
        storages_.note_new(tensor, /*filled=*/use != Use::kOverwrite);
      storages_.touch(tensor, use, call.name());
      varies |= use == Use::kRead && storages_.varies(tensor);
    });
  }
  return varies;
}

Values StepRecorder::handle_kernel(const Call& call, c10::function_ref<Values()> run) {
  // The sampler inside `rand_like` and its kin can be given a generator, so that one is recorded.
  if (const OperatorTraits traits = traits_of(call.op());
      traits.sampler && traits.copies_form && traits.is_factory) {
    const BeneathAutograd in_sight(this);
    return run();
  }
  Values results = is_broken() || is_label(call) ? run() : run_recorded(call, run);
  for (const at::Tensor& target : targets_of(call)) {
    const BeneathAutograd unrecorded(nullptr);
    const ModesVisible no_modes(nullptr);
    if (is_ordinary(target)) on_write_(target);
  }
  return results;
}

// A kernel may return parts of one new buffer, as cuDNN's backward pass of an RNN does. A program
// gives each result its own.
Values StepRecorder::with_memory_of_their_own(const Values& results) {
  c10::SmallVector<at::Tensor, 4> earlier;
  return map_tensors(results, [&](const at::Tensor& result) {
    if (!is_ordinary(result) || storages_.knows(result)) return result;
    const auto is_beside = [&](const at::Tensor& t) {
      return share_memory(t, result) && !t.is_same(result);
    };
    const bool is_part = result.storage_offset() != 0 || std::ranges::any_of(earlier, is_beside);
    return is_part ? result.clone() : earlier.emplace_back(result);
  });
}

Values StepRecorder::run_recorded(const Call& call, c10::function_ref<Values()> run) {
  if (dynamic_cast<const torch::autograd::AccumulateGrad*>(
          torch::autograd::get_current_node().get()))
    note_break({"it calls backward itself; leave that to the compiled step"});
  // Empty noise is copied along its plates before it is filled.
  const auto is_blank = [&](const at::Tensor& t) { return storages_.is_blank(t); };
  if ((aten_name(call) == "clone" || aten_name(call) == "copy_") &&
      std::ranges::all_of(tensors_in(call.arguments()), is_blank)) {
    Values results = run();
    storages_.note_new(results[0].toTensor(), /*filled=*/false);
    return results;
  }
  const bool varies = touch_arguments(call);
  GeneratorWatch* generator =
      traits_of(call.op()).random && !is_broken() ? check_generator(call) : nullptr;
  Values results = with_memory_of_their_own(run());
  if (generator != nullptr) generator->update();
  if (!is_broken()) record(call, results, varies);
  return results;
}

// A guard that fails makes the step run uncompiled, which is right but slow. So only what will
// rarely change is guarded: a check of arguments, or a choice by the library or by autograd.
void StepRecorder::check_read(const Call& call, const Values& results) {
  const bool is_own = !functions_.empty() || torch::autograd::get_current_graph_task_id() != -1;
  if (!shape_deciders(call).empty() && !is_own) {
    note_break(
        {c10::str("the shape that ", call.name(),
                  " gives follows the data; use where(), and print no tensor in the model")});
  }
  const auto is_read = [](const c10::IValue& result) { return result.isScalar(); };
  // Numbers beside tensors are sizes, as those of fused attention are. A replay guards them too.
  if (std::ranges::none_of(results, is_read) || !tensors_in(results).empty()) return;
  const bool is_check = aten_name(call) == "_local_scalar_dense" &&
                        storages_.slot_of(call.arguments()[0].toTensor()) == last_check_;
  if (is_check || (is_own && !results[0].isDouble())) return;
  note_break(
      {c10::str("it reads a tensor's value in ", called_,
                ", as item(), float() and `if` do; compute with where(), or outside the model")});
}

void StepRecorder::record(const Call& call, const Values& results, bool varies) {
  const OperatorTraits traits = traits_of(call.op());
  if (traits.changes_view || traits.reads_only_metadata) return;
  const std::vector<at::Tensor> made = tensors_in(results);
  const std::vector<at::Tensor> targets = targets_of(call);
  if (!std::ranges::all_of(made, &is_ordinary))
    return note_break({"it makes a sparse, quantized or nested tensor; use dense ones"});
  const auto is_known = [&](const at::Tensor& t) { return storages_.knows(t); };
  const bool only_views = traits.returns_only_tensors && targets.empty() && !made.empty() &&
                          std::ranges::all_of(made, is_known);
  if (only_views && !aten_name(call).empty()) return;
  constexpr int64_t kLargestConstant = 1 << 12;
  if (traits.uninitialized || (makes_constant(call) && made[0].numel() <= kLargestConstant))
    return storages_.note_new(made[0], !traits.uninitialized);
  if (varies) check_read(call, results);

  Instruction instruction{.op = call.op().operator_name(),
                          .no_grad = !at::GradMode::is_enabled(),
                          .pinned = is_pinned(call)};
  for (const c10::IValue& argument : call.arguments())
    instruction.arguments.push_back(argument_of(call, argument));
  for (const at::Tensor& target : targets) {
    instruction.writes.push_back(code_.slots[storages_.slot_of(target)].memory);
    storages_.note_write(target, varies);
  }
  for (const c10::IValue& result : results)
    instruction.results.push_back(result_of(result, varies));
  if (aten_name(call) == "_local_scalar_dense") instruction.complaint = complaint_();
  if (aten_name(call) == "_local_scalar_dense" && !functions_.empty() &&
      functions_.back() == "aleator::any_sample") {
    instruction.op = {std::string(kLoopTest), ""};
    loop_goes_on_ = results[0].toScalar().toBool() ? call.arguments()[0].toTensor() : at::Tensor();
  }
  for (const at::Tensor& target : targets) storages_.seal(target);
  if (traits.checks_argument) last_check_ = instruction.results[0].slot;
  code_.instructions.push_back(std::move(instruction));
}

Operand StepRecorder::argument_of(const Call& call, const c10::IValue& value) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return {};
    std::optional<c10::IValue> number = wrapped_number(tensor);
    return number ? Operand{.literal = std::move(*number)}
                  : Operand{.slot = storages_.slot_of(tensor)};
  }
  if (!can_be_literal(value) && !value.isGenerator())
    note_break(
        {c10::str(call.name(), " takes a ", value.tagKind(), ", which a program cannot keep")});
  if (!value.isList()) return {.literal = value};
  if (tensors_in(value).empty()) return {.literal = value.toList().copy()};
  Operand list;
  for (const c10::IValue& item : value.toListRef()) list.items.push_back(argument_of(call, item));
  return list;
}

// A result that is an argument, or a view of one, needs no slot.
Operand StepRecorder::result_of(const c10::IValue& value, bool varies) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined() || storages_.knows(tensor)) return {};
    return {.slot = storages_.add_result(tensor, varies)};
  }
  if (!value.isList() || tensors_in(value).empty()) return {.literal = value};
  Operand list;
  for (const c10::IValue& item : value.toListRef()) list.items.push_back(result_of(item, varies));
  return list;
}

std::vector<at::Tensor> StepRecorder::stop(std::vector<at::Tensor> outputs) {
  by_operators_.reset();
  above_.reset();
  beneath_.reset();
  loop_goes_on_.reset();
  for (at::Tensor& output : outputs) {
    if (!output.defined()) continue;
    if (!is_ordinary(output) || output.is_conj() || output.is_neg())
      note_break({"a gradient or a result is not an ordinary dense tensor"});
    if (is_broken()) break;
    storages_.touch(output, Use::kRead, "backward");
    code_.outputs.push_back(storages_.slot_of(output));
    output = output.clone();
  }
  if (std::ranges::any_of(generators_, &GeneratorWatch::was_set)) note_break({kReseeds});
  return outputs;
}

Recording StepRecorder::finish() && {
  if (is_broken()) return {.graph_break = std::move(graph_break_)};
  Recording recording{.outside = storages_.finish()};
  if (storages_.graph_break()) note_break(*storages_.graph_break());
  if (graph_break_) return {.graph_break = std::move(graph_break_)};
  recording.code = std::move(code_);
  return recording;
}

}  // namespace aleator::internal
