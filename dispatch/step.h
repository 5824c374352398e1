// The kinds of call in a trace.
#pragma once

#include <cstdint>

namespace aleator {

// What a traced call is. The last two are set aside for the functions of a `Graph`, and nothing in
// dispatch/ gives them a meaning.
enum class CallKind : uint8_t {
  // One of torch's operators.
  kOperator,
  // One of Aleator's own functions, such as `wrap`.
  kFunction,
  // A draw of a graph.
  kDraw,
  // A cost of a graph.
  kCost
};

}  // namespace aleator
