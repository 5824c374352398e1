#pragma once

#include <c10/util/Exception.h>

namespace aleator {
class Plate;
}

namespace aleator::internal {

// An error about plates or tags, which says nothing of the values in a tensor.
struct Refusal : c10::Error {
  using Error::Error;
};

// Lets the plates' link say why two plates of one ancestry cannot be in one set.
void refuse_relatives(const Plate& plate, const Plate& other, std::string_view operation);

}  // namespace aleator::internal

// As TORCH_CHECK.
#define ALEATOR_REQUIRE(condition, ...)                                                          \
  do {                                                                                           \
    if (C10_UNLIKELY(!(condition))) {                                                            \
      throw ::aleator::internal::Refusal({__func__, __FILE__, __LINE__}, c10::str(__VA_ARGS__)); \
    }                                                                                            \
  } while (false)
