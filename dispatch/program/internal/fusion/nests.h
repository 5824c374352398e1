// Note [Nests]
// A *nest* is tasks of one domain that run in one nest of loops, so that a value goes from one to
// the next in a register. Its reductions are all over the same dimensions. A task that needs a
// reduction's result, or another element than the one just made, goes in a later nest.
#pragma once

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

using Nest = std::vector<Task>;

// The tasks of a block in an order in which they can run. One that cannot be fused stands alone.
std::vector<Nest> nests_of(c10::ArrayRef<Task> block, const std::vector<Buffer>& buffers);

// Whether the array at this place of `reader` is, element for element, what `writer` gives.
bool passes_in_register(const Task& writer, const Task& reader, size_t place);

}  // namespace aleator::internal
