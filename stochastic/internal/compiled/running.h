// Runs a model for real: by itself, or while it is recorded.
#pragma once

#include "aleator/stochastic/internal/compiled/gradients.h"
#include "aleator/stochastic/internal/compiled/stand_ins.h"
#include "aleator/stochastic/internal/compiled/step_host.h"

namespace aleator::internal {

// Unless it `delivers` its gradients, it returns them.
StepResult run_uncompiled(StepHost& host, const Graph::Options& options,
                          const std::vector<at::Tensor>& inputs, bool delivers);

// All that a replay needs.
struct StepProgram {
  struct Target {
    WeakTensor leaf;
    // The input's number, or -1.
    int64_t input;
  };

  // Its outputs are the cost, a gradient for each of the targets, and the report's tensors.
  Program program;
  // Its inputs. Among them are the copies, which stand in for the step's.
  std::vector<Outside> outside;
  std::vector<at::Tensor> copies;
  std::vector<InputEffect> effects;
  std::vector<Target> targets;
  StepReport report;
};

struct Attempt {
  // Its gradients are yet to be delivered.
  StepResult result;
  // Just one of these two is set.
  std::optional<StepProgram> step;
  std::optional<GraphBreak> graph_break;
  StepHost::Watch watch;
};

// Unless it `may_deliver`, it leaves out a backward pass that it cannot record. `earlier` is as for
// `StepHost::watch`.
Attempt record_step(StepHost& host, const Graph::Options& options,
                    const std::vector<at::Tensor>& inputs, bool may_deliver,
                    const std::any& earlier);

}  // namespace aleator::internal
