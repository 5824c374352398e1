#pragma once

#include "aleator/dispatch/program/internal/native/limits.h"
#include "aleator/dispatch/program/internal/native/noise.h"
#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

// `inputs` are where the code's inputs lie.
Schedule lower(const Code& code, const std::vector<at::Tensor>& inputs, const Noise& noise,
               const Limits& limits);

}  // namespace aleator::internal
