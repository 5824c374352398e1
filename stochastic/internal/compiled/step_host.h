// What a compiled step asks of the language that its model is written in.
#pragma once

#include <any>

#include "aleator/dispatch/program/internal/native/executable.h"
#include "aleator/stochastic/graph.h"
#include "aleator/stochastic/internal/compiled/report.h"

namespace aleator::internal {

class StepHost {
 public:
  // The state outside tensors that a recording rests on.
  struct Watch {
    std::any state;
    // Why the step cannot be replayed; or empty.
    std::string graph_break;
    // The same, unless only the first step does it.
    std::string doubt;
  };

  virtual ~StepHost() = default;

  // Makes a graph, and runs the model on it. What the model returns goes in `report`.
  virtual std::shared_ptr<Graph> run_model(const Graph::Options& options,
                                           const std::vector<at::Tensor>& inputs,
                                           StepReport& report) = 0;
  // Runs a step that is being recorded.
  virtual Watch watch(c10::function_ref<void()> step) = 0;
  virtual bool holds(const std::any& state) = 0;

  virtual std::unique_ptr<Executable> make_executable(const Program& program,
                                                      const std::vector<at::Tensor>& inputs) {
    return make_native(program, inputs);
  }
  virtual void warn(const std::string& message) { TORCH_WARN(message); }
};

}  // namespace aleator::internal
