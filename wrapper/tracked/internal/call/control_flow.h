// Calls through which a value reaches the program itself, where no tag can follow it.
#pragma once

#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

namespace aleator::internal {

// Serves a call that returns something other than tensors, or checks an argument; else nullopt.
std::optional<Values> run_query(const PlatedCall& call);

// After the operator threw. A program that catches the error has branched on the values.
void report_failure(const Call& call);

// Reports a read of the values that decide the shape of the call's result, if any do.
void report_shape_read(const PlatedCall& call);

}  // namespace aleator::internal
