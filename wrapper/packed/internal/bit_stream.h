// Elements of a few bits each, one after another in memory, from the least significant bit up.
#pragma once

#include <cstdint>

namespace aleator::internal {

// It checks no bounds, and touches no byte that holds none of the elements asked for.
class BitStream {
 public:
  BitStream(uint8_t* bytes, int64_t bits) : bytes_(bytes), bits_(bits) {}

  uint8_t get(int64_t index) const {
    const uint8_t* byte = bytes_ + index * bits_ / 8;
    const int64_t shift = index * bits_ % 8;
    const unsigned window = byte[0] | (shift + bits_ > 8 ? byte[1] << 8 : 0);
    return (window >> shift) & mask();
  }

  void set(int64_t index, uint8_t value) const {
    uint8_t* byte = bytes_ + index * bits_ / 8;
    const int64_t shift = index * bits_ % 8;
    byte[0] = (byte[0] & ~(mask() << shift)) | value << shift;
    if (shift + bits_ > 8) byte[1] = (byte[1] & ~(mask() >> (8 - shift))) | value >> (8 - shift);
  }

  // Both are vectorised, and threaded for long runs. `write` returns whether every value fitted;
  // if not, it has spoiled their neighbours.
  void read(int64_t first, int64_t count, uint8_t* values) const;
  bool write(int64_t first, int64_t count, const uint8_t* values) const;

 private:
  unsigned mask() const { return (1U << bits_) - 1; }

  uint8_t* bytes_;
  int64_t bits_;
};

}  // namespace aleator::internal
