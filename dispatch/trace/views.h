// Recorded calls as text. `Trace` says what each view is.
#pragma once

#include <deque>

#include "aleator/dispatch/trace/traced_call.h"

namespace aleator::internal {

using View = std::string (*)(const std::deque<TracedCall>&);

std::string listing(const std::deque<TracedCall>& calls);
std::string operator_table(const std::deque<TracedCall>& calls);
std::string chrome_json(const std::deque<TracedCall>& calls);
std::string calls_dot(const std::deque<TracedCall>& calls);

}  // namespace aleator::internal
