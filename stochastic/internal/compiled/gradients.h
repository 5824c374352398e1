// A step's gradients, on their way from its backward pass to `.grad`.
#pragma once

#include "aleator/dispatch/program/internal/recording/storages.h"
#include "aleator/stochastic/internal/compiled/report.h"

namespace aleator::internal {

struct StepResult {
  struct Gradient {
    // A leaf, or one of the step's inputs.
    at::Tensor of;
    at::Tensor value;
    bool is_input = false;
  };

  // Adds each to its tensor's, as a backward pass would, and lets go of them.
  void deliver();

  at::Tensor cost;
  c10::SmallVector<Gradient, 4> gradients;
  StepReport report;
};

// Whether it has a hook that may change its gradient, which a recording would freeze.
bool has_gradient_hooks(const at::Tensor& leaf);
// Whether the language that registered a leaf's one hook has since removed all that it would call.
inline bool (*has_emptied_hook)(const at::Tensor& leaf) = [](const at::Tensor&) { return false; };

struct Leaves {
  std::vector<at::Tensor> all;
  // Why a replay could not do what a backward pass to them does.
  std::optional<GraphBreak> graph_break;
};
// `since` is autograd's sequence number as the step began.
Leaves leaves_behind(const std::vector<at::Tensor>& roots, uint64_t since);

}  // namespace aleator::internal
