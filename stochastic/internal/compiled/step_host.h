// What a compiled step asks of the language that its model is written in.
#pragma once

#include <any>

#include "aleator/dispatch/program/internal/native/executable.h"
#include "aleator/stochastic/graph.h"
#include "aleator/stochastic/internal/compiled/report.h"

namespace aleator::internal {

// A *state* is what the host has noted of all that a recording rests on, outside tensors.
class StepHost {
 public:
  struct Watch {
    std::any state;
    // Why the step cannot be replayed; or empty.
    std::string graph_break;
    // What the step has changed of the earlier state, as such a reason; or empty.
    std::string side_effect;
    // Whether it ran code that the earlier state knows nothing of.
    bool ran_more = false;
    // How many values the state has, each of which takes time to find.
    int64_t size = 0;
  };

  virtual ~StepHost() = default;

  // Makes a graph, and runs the model on it. What the model returns goes in `report`.
  virtual std::shared_ptr<Graph> run_model(const Graph::Options& options,
                                           const std::vector<at::Tensor>& inputs,
                                           StepReport& report) = 0;
  // For `Graph::backward`; null for none. A recording has the operators that it calls.
  virtual Graph::Scaler scaler() { return nullptr; }
  // Whether two reports have the same containers and numbers around their results.
  virtual bool same_form(const StepReport& /*a*/, const StepReport& /*b*/) { return true; }

  // Runs a step that is being recorded. `earlier` is empty, or a state that holds.
  virtual Watch watch(c10::function_ref<void()> step, const std::any& earlier) = 0;
  virtual bool holds(const std::any& state) = 0;
  // A name for the part of a state that does not hold; or empty.
  virtual std::string what_changed(const std::any& /*state*/) { return {}; }

  // A replay is about to stand in for the model; and then, that it has failed.
  virtual void before_replay(const std::any& /*state*/) {}
  virtual void after_failure(const std::any& /*state*/) {}

  // Null for the native one.
  virtual std::unique_ptr<Executable> make_executable(const Program& /*program*/,
                                                      const Surroundings& /*surroundings*/,
                                                      const std::any& /*state*/) {
    return nullptr;
  }
  virtual void warn(const std::string& message) { TORCH_WARN(message); }
};

}  // namespace aleator::internal
