#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

namespace aleator::internal {

// Runs chunks 0 to count - 1 on torch's threads. With the same count, each thread gets the same
// consecutive chunks every time, and so finds their memory in its own cache.
void for_each_chunk(int64_t count, c10::function_ref<void(int64_t)> run);

}  // namespace aleator::internal
