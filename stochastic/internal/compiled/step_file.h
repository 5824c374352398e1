// A recorded step as a file. docs/files.md describes the document.
#pragma once

#include "aleator/stochastic/compile.h"
#include "aleator/stochastic/internal/compiled/running.h"

namespace aleator::internal {

// `own` is the generator that the step was compiled with.
void save_step(const std::filesystem::path& path, const StepProgram& step, const StepNames& names,
               const OptionalGenerator& own);

struct StepFile {
  StepProgram step;
  // Its parameters are new tensors, which the step reads and writes.
  StepNames names;
};

StepFile load_step(const std::filesystem::path& path, const Program::LoadOptions& options,
                   const OptionalGenerator& generator);

}  // namespace aleator::internal
