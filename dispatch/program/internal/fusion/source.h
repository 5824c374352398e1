// Prints kernels as C++. The text is made of numbers and of the library's own formulas, so no name
// of the user's is in it.
#pragma once

#include "aleator/dispatch/program/internal/fusion/kernel.h"

namespace aleator::internal {

// A whole file. It defines the array `aleator_kernels`, with a `primitives::Entry` for each kernel.
std::string source_of(c10::ArrayRef<FusedKernel> kernels, int64_t vector_bytes);

}  // namespace aleator::internal
