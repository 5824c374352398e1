// The kinds of call in a trace.
#pragma once

#include <cstdint>

namespace aleator {

// A torch operator, or one of Aleator's own functions. The values after kFunction are set aside for
// the functions of a `Graph`, and nothing in dispatch/ gives them a meaning.
enum class CallKind : uint8_t { kOperator, kFunction, kDraw, kCost };

}  // namespace aleator
