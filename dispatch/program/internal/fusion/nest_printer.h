#pragma once

#include "aleator/dispatch/program/internal/fusion/kernel.h"
#include "aleator/dispatch/program/internal/fusion/lanes.h"

namespace aleator::internal {

// A nest of a kernel as one C++ statement, which returns true if a guard fails.
std::string nest_text(const Nest& nest, const std::vector<Variable>& variables,
                      int64_t vector_bytes);

}  // namespace aleator::internal
