// A task as loops over real memory.
#pragma once

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

// A loop along a row, within loops over any other dimensions.
class BoundLoop {
 public:
  // The task is no call, and is not fused.
  BoundLoop(const Task& task, c10::function_ref<char*(const Array&)> address);

  void run() const { outer_.empty() ? row_.run(row_) : run(row_, 0); }
  // Null if there are outer loops.
  const Loop* single_row() const { return outer_.empty() ? &row_ : nullptr; }

 private:
  struct Dimension {
    int64_t size;
    std::array<int64_t, 4> strides{};
  };

  void run(Loop loop, size_t depth) const;

  Loop row_;
  // Their strides are in bytes.
  c10::SmallVector<Dimension, 2> outer_;
};

}  // namespace aleator::internal
