// One recording of a step, for inputs of one kind, and its replay.
//
// Note [Guards]
// A replay takes the path that was recorded, and stops where a check or one of the library's
// choices comes out otherwise. It has then taken no random number, and puts back all that it wrote,
// so the step can run uncompiled from the same noise: that gives the usual error, or the right
// gradient. Drawing anew would bias it.
//
// On a device the guards are flags, which are read once, at the end: Note [Guards as flags]. If all
// of them are checks they are not read even then, but go the way of Note [Deferred checks]: the
// step puts back what it wrote, and gives the cost NaN and the gradient 0, all on the device.
#pragma once

#include "aleator/dispatch/program/internal/difference.h"
#include "aleator/stochastic/internal/compiled/comparison.h"
#include "aleator/stochastic/internal/compiled/loop_ends.h"
#include "aleator/stochastic/internal/compiled/running.h"

namespace aleator::internal {

// For one thread at a time, but for the functions that are const.
class RecordedStep {
 public:
  explicit RecordedStep(StepProgram contents);
  RecordedStep(const RecordedStep&) = delete;
  RecordedStep& operator=(const RecordedStep&) = delete;

  const StepProgram& contents() const { return contents_; }
  // Whether a tensor that it uses is gone or has moved; and whether it would do now.
  bool is_stale() const;
  bool is_as_recorded() const;
  // If so, a replay would be wrong, because it works on copies of the inputs.
  bool writes_shared_memory(const std::vector<at::Tensor>& inputs) const;
  Difference difference_from(const RecordedStep& older) const;
  // The version and the checksum of each storage that it only reads.
  std::vector<std::pair<int64_t, int64_t>> read_only_marks() const;
  // About how many replays take as long as one recording. It is worked out from the program, and
  // not timed, so that a seeded run repeats to the last bit.
  int64_t replays_per_recording(int64_t watched_values) const;

  // One of these makes it ready to replay.
  void prepare(StepHost& host, const std::any& state, std::optional<bool> fuse);
  void prepare_native(std::optional<bool> fuse);
  void prepare_checked();
  // Null until then.
  const Executable* executable() const { return executable_.get(); }

  // Both throw if the step cannot go as it was recorded, and then have changed nothing.
  StepResult replay(const std::vector<at::Tensor>& inputs, bool may_defer_checks = false);
  // Returns what a replay would do, with copies of the inputs, and changes nothing.
  StepOutcome rehearse(const std::vector<at::Tensor>& inputs);
  // What a step that has just run uncompiled has done, to compare with that.
  StepOutcome outcome_of(std::vector<at::Tensor> inputs, StepResult result) const;

  LoopEnds& loop_ends() { return loop_ends_; }

 private:
  std::vector<at::Tensor> run(const std::vector<at::Tensor>& inputs, bool is_rehearsal,
                              bool may_defer_checks);
  bool can_defer_checks(const std::vector<at::Tensor>& outputs) const;
  void settle_flags(std::vector<at::Tensor>& outputs, bool may_defer_checks);
  void undo();
  StepResult result_of(std::vector<at::Tensor> outputs, const std::vector<at::Tensor>& inputs);
  std::vector<at::Tensor> copies_of_written() const;
  IdentifiedCode identified() const;

  StepProgram contents_;
  std::vector<size_t> written_inputs_;
  // Each other storage that it writes to, and room for its values as a replay finds them.
  std::vector<std::pair<at::Tensor, at::Tensor>> backups_;
  Noise noise_;
  LoopEnds loop_ends_;
  Surroundings surroundings_;
  std::unique_ptr<Executable> executable_;
  bool is_native_ = true;
  // Those of the executable's flags. Null if it has none.
  std::shared_ptr<const std::vector<std::string>> complaints_;
};

}  // namespace aleator::internal
