// Whether two recordings of one step compute the same, and if not, where they part.
//
// Each call gets a hash of its operator, its numbers and the hashes of what it reads. So the order
// of independent calls, and the numbering of slots, make no difference.
#pragma once

#include "aleator/dispatch/program/internal/code.h"

namespace aleator::internal {

// Code of Note [Recorded memory], with a number for each input that tells which memory it is.
struct IdentifiedCode {
  const Code* code;
  std::vector<uint64_t> inputs;
};

struct Difference {
  // Empty if there is none.
  std::string text;
  // A guard read another value, which explains all that follows it.
  bool took_another_path = false;
};

Difference difference_between(const IdentifiedCode& older, const IdentifiedCode& newer);

}  // namespace aleator::internal
