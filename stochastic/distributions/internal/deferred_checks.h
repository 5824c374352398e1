// Note [Deferred checks]
// Reading a value back from a device makes the host wait for all the work that it has queued. So
// during a step, a check of a device's tensor only computes its least and greatest values there.
// The checks of many steps are then read together.
// Until then, the estimated cost of a step that failed a check is NaN. validation.cc has the code.
#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <memory>

#include "aleator/stochastic/distributions/internal/range.h"

namespace aleator::internal {

// This thread is in a step for as long as the flag lives and is false. Reads the checks of earlier
// steps if it is time. Returns the moment, for `unless_failed`.
uint64_t begin_step(std::weak_ptr<const std::atomic<bool>> is_over);

// False, having done nothing, unless the tensor's values are plain memory on a device.
bool defer_check(const at::Tensor& t, const Range& range,
                 c10::function_ref<std::string()> complaint);

// `total`, or NaN if a check fails that this thread has deferred since that moment.
at::Tensor unless_failed(const at::Tensor& total, uint64_t since);

// Throws the complaint of the oldest check that failed on this thread, and forgets every check.
void read_deferred_checks();

}  // namespace aleator::internal
