#include "aleator/stochastic/internal/compiled/recorded_step.h"

#include <ATen/MemoryOverlap.h>
#include <c10/util/ScopeExit.h>

#include <ranges>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/program/internal/device/device_graph.h"
#include "aleator/dispatch/program/internal/device/flags.h"
#include "aleator/dispatch/program/internal/native/loops.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"

namespace aleator::internal {

RecordedStep::RecordedStep(StepProgram contents)
    : contents_(std::move(contents)),
      noise_(code_of(contents_.program)),
      loop_ends_(code_of(contents_.program), noise_),
      surroundings_{{}, &noise_, [this](bool value) { return loop_ends_.on_test(value); }} {
  const std::vector<at::Tensor>& copies = contents_.copies;
  for (const Outside& one : contents_.outside) {
    surroundings_.inputs.push_back(one.whole());
    if (!one.is_written()) continue;
    const auto copy = std::ranges::find_if(
        copies, [&](const at::Tensor& t) { return share_memory(t, one.whole()); });
    if (copy != copies.end()) {
      written_inputs_.push_back(copy - copies.begin());
    } else {
      backups_.emplace_back(one.whole(), one.whole().new_empty(one.whole().sizes()));
    }
  }
}

bool RecordedStep::is_stale() const {
  const auto is_gone = [](const StepProgram::Target& target) {
    return target.input < 0 && target.leaf.expired();
  };
  return std::ranges::any_of(contents_.outside, &Outside::is_stale) ||
         std::ranges::any_of(contents_.targets, is_gone);
}

bool RecordedStep::is_as_recorded() const {
  const auto is_plain_leaf = [](const StepProgram::Target& target) {
    const at::Tensor leaf(target.leaf.lock());
    return target.input >= 0 ||
           (leaf.defined() && leaf.requires_grad() && !has_gradient_hooks(leaf));
  };
  return std::ranges::all_of(contents_.outside, &Outside::is_as_recorded) &&
         std::ranges::all_of(contents_.targets, is_plain_leaf);
}

bool RecordedStep::writes_shared_memory(const std::vector<at::Tensor>& inputs) const {
  if (written_inputs_.empty() && backups_.empty()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_written = std::ranges::count(written_inputs_, i) > 0;
    const auto is_shared = [&](const at::Tensor& t) { return storages_overlap(t, inputs[i]); };
    const auto clashes = [&](const Outside& one) {
      return (is_written || one.is_written()) && is_shared(one.whole());
    };
    if (std::ranges::any_of(contents_.outside, clashes) ||
        (is_written && std::ranges::count_if(inputs, is_shared) > 1))
      return true;
  }
  return false;
}

IdentifiedCode RecordedStep::identified() const {
  IdentifiedCode code{&code_of(contents_.program)};
  const std::vector<at::Tensor>& copies = contents_.copies;
  for (const Outside& one : contents_.outside) {
    const auto copy = std::ranges::find_if(
        copies, [&](const at::Tensor& t) { return share_memory(t, one.whole()); });
    code.inputs.push_back(copy != copies.end()
                              ? copy - copies.begin()
                              : reinterpret_cast<uintptr_t>(memory_of(one.whole())));
  }
  return code;
}

Difference RecordedStep::difference_from(const RecordedStep& older) const {
  Difference difference = difference_between(older.identified(), identified());
  if (!difference.text.empty() || difference.took_another_path) return difference;
  const auto same_target = [](const StepProgram::Target& a, const StepProgram::Target& b) {
    return a.input == b.input && (a.input >= 0 || a.leaf == b.leaf);
  };
  if (!std::ranges::equal(contents_.targets, older.contents_.targets, same_target))
    return {"its gradient goes to another tensor"};
  if (!std::ranges::equal(std::views::keys(contents_.report.costs),
                          std::views::keys(older.contents_.report.costs)))
    return {"a cost has another name"};
  return {};
}

std::vector<std::pair<int64_t, int64_t>> RecordedStep::read_only_marks() const {
  std::vector<std::pair<int64_t, int64_t>> marks;
  for (const Outside& one : contents_.outside) {
    if (!one.is_written()) marks.emplace_back(one.version(), checksum_of(one.whole().storage()));
  }
  return marks;
}

int64_t RecordedStep::replays_per_recording(int64_t watched_values) const {
  // In nanoseconds, on the side that makes a recording dear.
  constexpr double kPerRecording = 5e6;
  constexpr double kPerRecordedCall = 3e4;
  constexpr double kPerWatchedValue = 2e4;
  constexpr double kPerReplay = 2e3;
  constexpr double kPerCall = 5;
  constexpr double kPerElement = 0.5;
  constexpr double kRecordedElements = 10;
  const Code& code = code_of(contents_.program);
  double replay = kPerReplay;
  for (const Instruction& call : code.instructions) {
    if (call.op.name == "aten::as_strided") continue;
    replay += kPerCall;
    for_each_slot(call.results, [&](int64_t slot) {
      replay += kPerElement * static_cast<double>(c10::multiply_integers(code.slots[slot].sizes));
    });
  }
  const double recording = kPerRecording + kPerWatchedValue * static_cast<double>(watched_values) +
                           kPerRecordedCall * static_cast<double>(code.instructions.size());
  return static_cast<int64_t>(kRecordedElements + recording / replay);
}

void RecordedStep::prepare(StepHost& step_host, const std::any& state, std::optional<bool> fuse) {
  executable_ = step_host.make_executable(contents_.program, surroundings_, state);
  is_native_ = executable_ == nullptr;
  if (is_native_) prepare_native(fuse);
}

void RecordedStep::prepare_native(std::optional<bool> fuse) {
  const Code& code = code_of(contents_.program);
  if (std::ranges::all_of(code.slots, &at::Device::is_cpu, &Slot::device)) {
    executable_ = make_native(contents_.program, surroundings_, fuse);
    return;
  }
  FlaggedCode flagged = guards_as_flags(code);
  executable_ = make_device_graph(program_of(std::move(flagged.code)), surroundings_, fuse);
  if (!flagged.complaints.empty())
    complaints_ = std::make_shared<std::vector<std::string>>(std::move(flagged.complaints));
}

void RecordedStep::prepare_checked() {
  executable_ = make_checked(contents_.program, surroundings_);
}

std::vector<at::Tensor> RecordedStep::run(const std::vector<at::Tensor>& inputs, bool is_rehearsal,
                                          bool may_defer_checks) {
  for (size_t i = 0; i < inputs.size(); ++i) copy_values(contents_.copies[i], inputs[i]);
  for (const auto& [storage, backup] : backups_) copy_values(backup, storage);
  loop_ends_.begin(is_rehearsal);
  noise_.begin();
  try {
    std::vector<at::Tensor> outputs;
    const auto run_it = [&] { outputs = executable_->run(); };
    is_native_ ? run_it() : noise_.lend(run_it);
    if (complaints_) settle_flags(outputs, may_defer_checks);
    loop_ends_.end();
    return outputs;
  } catch (...) {
    undo();
    throw;
  }
}

bool RecordedStep::can_defer_checks(const std::vector<at::Tensor>& outputs) const {
  const auto is_beside_flags = [&](const at::Tensor& t) {
    return t.device() == outputs.back().device();
  };
  return std::ranges::none_of(*complaints_, &std::string::empty) && written_inputs_.empty() &&
         std::ranges::all_of(std::views::keys(backups_), is_beside_flags) &&
         std::ranges::all_of(std::views::take(outputs, 1 + std::ssize(contents_.targets)),
                             is_beside_flags);
}

void RecordedStep::settle_flags(std::vector<at::Tensor>& outputs, bool may_defer_checks) {
  const bool defers = may_defer_checks && can_defer_checks(outputs);
  const at::Tensor passed = outputs.back();
  const at::Tensor flags = outputs[outputs.size() - 2];
  outputs.resize(outputs.size() - 2);
  if (!defers) {
    if (!passed.item<bool>()) throw GuardFailed();
    return;
  }
  defer_flag(passed, [flags, complaints = complaints_] {
    return (*complaints)[flags.cpu().to(at::kByte).argmin().item<int64_t>()];
  });
  const at::Tensor failed = passed.logical_not();
  for (size_t i = 0; i <= contents_.targets.size(); ++i)
    outputs[i].masked_fill_(failed, i == 0 ? kNan : 0);
  for (const auto& [storage, backup] : backups_)
    copy_values(storage, storage.where(passed, backup));
}

void RecordedStep::undo() {
  noise_.undo();
  for (const auto& [storage, backup] : backups_) copy_values(storage, backup);
}

StepResult RecordedStep::result_of(std::vector<at::Tensor> outputs,
                                   const std::vector<at::Tensor>& inputs) {
  for (const size_t i : written_inputs_) copy_values(inputs[i], contents_.copies[i]);
  for (size_t i = 0; i < inputs.size(); ++i) contents_.effects[i].apply_to(inputs[i]);
  StepResult result{
      .cost = std::move(outputs[0]),
      .report = contents_.report.with(c10::ArrayRef(outputs).slice(1 + contents_.targets.size()))};
  for (size_t i = 1; const auto& [leaf, input] : contents_.targets) {
    at::Tensor of = input < 0 ? at::Tensor(leaf.lock()) : inputs[input];
    at::Tensor& gradient = outputs[i++];
    if (of.defined() && of.requires_grad())
      result.gradients.push_back({std::move(of), std::move(gradient), input >= 0});
  }
  return result;
}

StepResult RecordedStep::replay(const std::vector<at::Tensor>& inputs, bool may_defer_checks) {
  for (const size_t i : written_inputs_) at::assert_no_internal_overlap(inputs[i]);
  std::vector<at::Tensor> outputs = run(inputs, /*is_rehearsal=*/false, may_defer_checks);
  noise_.keep();
  for (const Outside& one : contents_.outside) {
    if (one.is_written()) one.bump_versions();
  }
  return result_of(std::move(outputs), inputs);
}

std::vector<at::Tensor> RecordedStep::copies_of_written() const {
  std::vector<at::Tensor> copies;
  copies.reserve(backups_.size());
  for (const auto& [storage, backup] : backups_) copies.push_back(storage.clone());
  return copies;
}

StepOutcome RecordedStep::rehearse(const std::vector<at::Tensor>& inputs) {
  StepOutcome outcome{copies_of(inputs)};
  std::vector<at::Tensor> outputs = run(inputs, /*is_rehearsal=*/true, /*may_defer_checks=*/false);
  const auto change_nothing = c10::make_scope_exit([&] { undo(); });
  outcome.written = copies_of_written();
  outcome.noise = noise_.own_states();
  outcome.result = result_of(std::move(outputs), outcome.inputs);
  return outcome;
}

StepOutcome RecordedStep::outcome_of(std::vector<at::Tensor> inputs, StepResult result) const {
  return {std::move(inputs), std::move(result), copies_of_written(), noise_.shared_states()};
}

}  // namespace aleator::internal
