// Passes that move work so that less memory is kept from the forward pass for the backward one.
#pragma once

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

// Moves each reduction up to the task that makes its source.
void hoist_reductions(Schedule& schedule);

// Where a block reads a value from a distant block, and cheap maps give that value from fewer
// bytes, copies those maps into the block. Updates `starts`, and removes the tasks that this leaves
// unread.
void recompute_cheap_values(Schedule& schedule, std::vector<int64_t>& starts);

}  // namespace aleator::internal
