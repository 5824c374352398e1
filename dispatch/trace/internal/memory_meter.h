// Measures the CPU memory of tensors, at torch's allocator.
#pragma once

#include <cstdint>
#include <memory>

namespace aleator::internal {

// Counts the blocks that this thread allocates while it lives, until each is freed on any thread.
class MemoryMeter {
 public:
  MemoryMeter();
  ~MemoryMeter();
  MemoryMeter(const MemoryMeter&) = delete;
  MemoryMeter& operator=(const MemoryMeter&) = delete;

  // The most bytes that were in use since this was last called.
  int64_t take_peak() const;

  struct Reading;

 private:
  std::shared_ptr<Reading> reading_;
};

}  // namespace aleator::internal
