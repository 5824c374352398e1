// The Castagnoli checksum: abseil's, where that is new enough to have it, as Debian 12's is not.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#if __has_include(<absl/crc/crc32c.h>)
#include <absl/crc/crc32c.h>
#endif

namespace aleator::internal {

inline uint32_t extend_crc32c(uint32_t sum, std::string_view bytes) {
#if __has_include(<absl/crc/crc32c.h>)
  return static_cast<uint32_t>(
      absl::ExtendCrc32c(absl::crc32c_t{sum}, {bytes.data(), bytes.size()}));
#else
  static constexpr std::array<uint32_t, 256> kTable = [] {
    constexpr uint32_t kPolynomial = 0x82F63B78;
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = table[byte] >> 1 ^ table[byte] % 2 * kPolynomial;
    }
    return table;
  }();
  sum = ~sum;
  for (const char byte : bytes) sum = sum >> 8 ^ kTable[static_cast<uint8_t>(sum ^ byte)];
  return ~sum;
#endif
}

}  // namespace aleator::internal
