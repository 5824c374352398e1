// The way to say that a discontinuity needs no gradient.
#pragma once

#include "aleator/dispatch/internal/scoped_value.h"

namespace aleator {

// While one is alive, the jumps on this thread give no gradient, on purpose, and a graph neither
// scores a draw for them nor throws. The same goes for what kinks add to a second derivative.
//
// Use it where the branches meet, so that nothing jumps after all, or where a bias is meant, as for
// a router's top k. docs/simulators.md explains jumps.
//
//   const IgnoreJumps continuous;
//   at::Tensor huber = at::where(z.abs() < 1, z.square() / 2, z.abs() - 0.5);
class [[nodiscard]] IgnoreJumps {
 public:
  // Starts the scope.
  IgnoreJumps() = default;

  // Returns whether one is alive on this thread.
  static bool is_on() { return alive_ > 0; }
  // Returns how many are.
  static int alive() { return alive_; }

 private:
  static inline constinit thread_local int alive_ = 0;
  internal::ScopedValue<int> guard_{alive_, alive_ + 1};
};

}  // namespace aleator
