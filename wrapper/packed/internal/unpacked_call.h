// Runs any operator on unpacked copies of its packed arguments.
#pragma once

#include "aleator/dispatch/call.h"

namespace aleator::internal {

// What the operator writes is packed again, all or nothing, and a result that views a copy becomes
// a view of the bytes.
Values run_unpacked(const Call& call);

}  // namespace aleator::internal
