// Note [Portable primitives]
// vectors.h, functions.h, counter.h and runtime.h are compiled twice: into the library, for
// uncompiled steps and for loops, and as the first part of all generated code. So they use no
// library, not even the standard one, and each function takes a plain number or a vector of any
// width.
#pragma once

namespace aleator::internal {

// The text of those four headers, in that order. The build writes its definition.
const char* portable_text();

}  // namespace aleator::internal
