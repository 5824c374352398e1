// Note [The cache of kernels]
// Machine code is kept in a folder that only its user can reach: ALEATOR_KERNEL_CACHE, or else
// aleator/kernels in the user's cache. An entry is one file, which a rename puts in place, so
// processes need no lock. It holds its whole key, which is the compiler's identity and the source,
// and a checksum, so a damaged entry or another's is only a miss. What is loaded is a private copy,
// which no later change of the cache can reach. Where the folder cannot be had, nothing is kept.
#pragma once

#include <memory>

#include "aleator/dispatch/program/internal/fusion/compiler.h"

namespace aleator::internal {

// The address of a symbol in the compiled source. It keeps the code loaded. Throws `CannotFuse`.
std::shared_ptr<const void> load_compiled(const Compiler& compiler, const std::string& source,
                                          const char* symbol);

}  // namespace aleator::internal
