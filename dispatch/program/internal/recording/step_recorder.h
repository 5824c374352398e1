// Records all that a piece of code does to tensors, its backward passes too, as one program of
// plain operators. Unlike `capture` it freezes no tensor from outside, and it never throws: the
// code runs as it would have, and where a replay could differ, the recording says why.
//
// It listens in two places. Beneath autograd it takes down the calls. As a mode it learns what only
// shows above: Aleator's own functions, new tensors, and values that leave torch.
#pragma once

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/program/internal/recording/generator_watch.h"
#include "aleator/dispatch/program/internal/recording/storages.h"

namespace aleator::internal {

struct Recording {
  // Its inputs are `outside`. A read that the library or a backward pass made is a guard.
  Code code;
  std::vector<Outside> outside;
  // If there is a graph break, the other members are empty.
  std::optional<GraphBreak> graph_break;
};

class StepRecorder final : private FunctionObserver, private BeneathAutograd::Handler {
 public:
  // Starts recording this thread. The code may draw from the default generators, and from `own`.
  // `on_write` is told of each tensor that a kernel has written to; its own calls are not recorded.
  // `complaint` gives each guard its `Instruction::complaint`.
  StepRecorder(std::optional<at::Generator> own, std::function<void(const at::Tensor&)> on_write,
               std::string (*complaint)());

  // This thread's, or null.
  static StepRecorder* current();

  // For draws whose values do not matter: `copy` of a generator, or else an earlier one for its
  // device. Replays go on drawing from it.
  at::Generator spare_generator(const at::Generator& copy);

  // The scalar that `any_sample` last read, if that was true; or else undefined. In a replay it is
  // false for the rounds of a loop that the uncompiled step would not have run.
  const at::Tensor& loop_goes_on() const { return loop_goes_on_; }

  void note_break(GraphBreak graph_break);
  bool is_broken() const { return graph_break_.has_value() && !graph_break_->may_be_one_off; }

  // Ends the recording, with these as its outputs, and returns copies of them. Undefined ones are
  // left out.
  std::vector<at::Tensor> stop(std::vector<at::Tensor> outputs);
  // Call these once all that the code made should be gone.
  bool any_kept() const { return storages_.any_kept(); }
  Recording finish() &&;

 private:
  Values handle(const Call& call) override;
  void begin(const FunctionCall& function) override;
  void end(c10::ArrayRef<c10::IValue> results, bool failed) override;
  Values handle_kernel(const Call& call, c10::function_ref<Values()> run) override;

  void check_tensors(c10::ArrayRef<c10::IValue> values);
  Values with_memory_of_their_own(const Values& results);
  Values run_recorded(const Call& call, c10::function_ref<Values()> run);
  bool touch_arguments(const Call& call);
  void record(const Call& call, const Values& results, bool varies);
  void check_read(const Call& call, const Values& results);
  Operand argument_of(const Call& call, const c10::IValue& value);
  Operand result_of(const c10::IValue& value, bool varies);
  // Checks the generator that a random call uses. Null if it is not one to draw from.
  GeneratorWatch* check_generator(const Call& call);

  std::function<void(const at::Tensor&)> on_write_;
  std::string (*complaint_)();
  // The operator that the code itself called last.
  std::string called_;
  Code code_;
  Storages storages_{code_};
  std::optional<GraphBreak> graph_break_;
  std::deque<GeneratorWatch> generators_;
  std::vector<at::Generator> spares_;
  // The slot of the last of torch's argument checks, whose answer may be read.
  int64_t last_check_ = -1;
  at::Tensor loop_goes_on_;
  // The names of the functions of Aleator's that are under way.
  std::vector<std::string_view> functions_;
  std::optional<FastPathScope> by_operators_;
  std::optional<ModeScope> above_;
  std::optional<BeneathAutograd> beneath_;
};

}  // namespace aleator::internal
