// One recording of a step, for inputs of one kind, and its replay.
//
// Note [Guards]
// A replay takes the path that was recorded, and stops where a check or one of the library's
// choices comes out otherwise. It then puts back the random state and all that it wrote, so the
// step can run uncompiled from the same noise: that gives the usual error, or the right gradient.
// Drawing anew would bias it.
#pragma once

#include "aleator/dispatch/program/internal/recording/step_recorder.h"
#include "aleator/stochastic/internal/compiled/gradients.h"
#include "aleator/stochastic/internal/compiled/step_host.h"

namespace aleator::internal {

// The state of some generators and storages, to go back to.
class Rollback {
 public:
  Rollback(const std::vector<at::Generator>& generators, const std::vector<Outside>& outside,
           const std::vector<at::Tensor>& except);
  ~Rollback();
  Rollback(const Rollback&) = delete;
  Rollback& operator=(const Rollback&) = delete;

  void save();
  void restore();
  // Copies of the storages, as they are now.
  std::vector<at::Tensor> written() const;

 private:
  struct Random;
  std::vector<Random> random_;
  std::vector<std::pair<at::Tensor, at::Tensor>> storages_;
};

// For one thread at a time.
class RecordedStep {
 public:
  struct Attempt {
    // Its gradients are yet to be delivered.
    StepResult result;
    // Just one of these two is set.
    std::unique_ptr<RecordedStep> step;
    std::optional<GraphBreak> graph_break;
    StepHost::Watch watch;
  };
  // Runs the step for real. Unless it `may_deliver`, it leaves out a backward pass that it cannot
  // record.
  static Attempt record(StepHost& host, const Graph::Options& options,
                        const std::vector<at::Tensor>& inputs, bool may_deliver);

  const Program& program() const { return program_; }
  // Makes it ready to replay.
  void prepare(StepHost& host);
  // Whether a tensor that it uses is gone or has moved; and whether it would do now.
  bool is_stale() const;
  bool is_as_recorded() const;
  // If so, a replay would be wrong, because it works on copies of the inputs.
  bool writes_shared_memory(const std::vector<at::Tensor>& inputs) const;

  // Throws if the step cannot go as it was recorded, and then has changed nothing.
  StepResult replay(const std::vector<at::Tensor>& inputs);
  // What the last replay began from.
  Rollback& rollback() { return rollback_; }

  // For `record`.
  struct Target {
    WeakTensor leaf;
    // The input's number, or -1.
    int64_t input;
  };
  RecordedStep(Recording recording, std::vector<at::Tensor> copies, std::vector<Target> targets,
               StepReport report);

 private:
  Program program_;
  std::vector<Outside> outside_;
  // The program has these in place of the inputs.
  std::vector<at::Tensor> copies_;
  std::vector<size_t> written_inputs_;
  // The outputs are the cost, a gradient for each of the targets, and the report's tensors.
  std::vector<Target> targets_;
  StepReport report_;
  Rollback rollback_;
  std::unique_ptr<Executable> executable_;
};

// The step without a recording. Unless it `delivers` its gradients, it returns them.
StepResult run_uncompiled(StepHost& host, const Graph::Options& options,
                          const std::vector<at::Tensor>& inputs, bool delivers);

}  // namespace aleator::internal
