// Finds the stretches of a schedule in which the same tasks come again and again, on other buffers.
#pragma once

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

class Repeats {
 public:
  // In tasks. The length need not be a multiple of the period.
  struct Stretch {
    int64_t period = 0;
    int64_t length = 0;
  };

  explicit Repeats(const std::vector<Task>& tasks);

  // The longest from `first` up to `end` that has at least two periods; or zeros.
  Stretch longest(int64_t first, int64_t end) const;
  // Equal for stretches of the same tasks.
  uint64_t hash(int64_t first, int64_t length) const;

 private:
  // The next place at which the same few tasks stand, or -1.
  std::vector<int64_t> next_;
  // For a hash of any stretch in constant time.
  std::vector<uint64_t> prefixes_ = {0};
  std::vector<uint64_t> powers_ = {1};
};

}  // namespace aleator::internal
