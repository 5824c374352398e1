// What save.cc and load.cc agree on. docs/files.md describes the document.
#pragma once

#include "aleator/dispatch/files/internal/archive.h"

namespace aleator::internal {

inline constexpr Format kProgramFormat{"aleator.program", 1};

}  // namespace aleator::internal
