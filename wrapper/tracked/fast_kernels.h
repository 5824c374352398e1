// Unboxed kernels for the operators whose own work is small beside the cost of boxing.
#pragma once

#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {

void register_fast_kernels(const WrapperType& type);

}  // namespace aleator::internal
