// Recorded calls as text. `Trace` says what each view is.
#pragma once

#include "aleator/dispatch/trace/traced_call.h"

namespace aleator::internal {

std::string listing(const TracedCalls& calls);
std::string cost_tables(const TracedCalls& calls);
std::string chrome_json(const TracedCalls& calls);
std::string calls_dot(const TracedCalls& calls);

}  // namespace aleator::internal
