// The operators of Float64Backend. Each group returns nullopt for a call that is not its own.
#pragma once

#include <optional>

#include "aleator/dispatch/call.h"

namespace aleator::internal::float64 {

std::optional<c10::IValue> elementwise(const Call& call);
// Products and sums.
std::optional<c10::IValue> contraction(const Call& call);
std::optional<c10::IValue> view(const Call& call);

}  // namespace aleator::internal::float64
