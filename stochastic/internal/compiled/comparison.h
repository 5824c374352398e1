// Whether a replay did what the step does uncompiled.
#pragma once

#include "aleator/dispatch/program/verify.h"
#include "aleator/stochastic/internal/compiled/gradients.h"

namespace aleator::internal {

struct StepOutcome {
  std::vector<at::Tensor> inputs;
  StepResult result;
  // Copies of the storages that the recording writes to.
  std::vector<at::Tensor> written;
  // The states of the generators that it draws from.
  std::vector<at::Tensor> noise;
};

// Leaves with the same values, for a run that may write to its inputs.
std::vector<at::Tensor> copies_of(const std::vector<at::Tensor>& inputs);

Verdict compare_steps(const StepOutcome& compiled, const StepOutcome& expected, double tolerance);

}  // namespace aleator::internal
