// Note [Rolling]
// A recording is unrolled: a loop of the model's, its part of the objective and its backward pass
// are each a stretch of tasks that repeats. Cut at each repetition, such a stretch gives blocks
// that differ only in their addresses, so one kernel serves them all, with a row of a table for
// each. A cut is never wrong. A poor one only leaves blocks that are alike in less.
#pragma once

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

// The place of each block's first task, and then the number of tasks.
std::vector<int64_t> block_starts(const Schedule& schedule);

}  // namespace aleator::internal
