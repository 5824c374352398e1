// Counts the work of calls.
#pragma once

#include "aleator/dispatch/mode.h"

namespace aleator {

// A mode that adds up FLOPs and bytes, forwards and backwards, for all the samples of each call.
//
//   FlopCounter counter;
//   const ModeScope scope(counter);
//   model->forward(x).sum().backward();
//   std::cout << counter.flops;
class FlopCounter final : public Mode {
 public:
  Values handle(const Call& call) override;

  // As torch's `FlopCounterMode` counts: 2 for each multiplication and addition in a matrix
  // product, a convolution or a device's fused attention, and nothing for any other operator.
  int64_t flops = 0;
  // The sum of `bytes_moved` the calls, as they were made.
  int64_t bytes = 0;

 private:
  // Whether the call in hand is a part of another.
  bool in_composite_ = false;
};

// Returns the size of a call's tensors: its arguments and its `results`, with all their samples and
// parts. An expanded element counts once, and a call that only makes views counts nothing.
int64_t bytes_moved(const Call& call, const Values& results);

}  // namespace aleator
