// What the passes for devices share: adding slots and calls to a recorded program.
#pragma once

#include "aleator/dispatch/program/internal/code.h"

namespace aleator::internal {

// The number of a new, contiguous slot in memory of its own.
int64_t add_slot(Code& code, at::IntArrayRef sizes, at::ScalarType dtype, at::Device device);

// Appends a call with one result, which lies as the slot `like` does but for `dtype` and `sizes`,
// and returns that result's slot.
int64_t emit(Code& code, c10::OperatorName op, std::vector<Operand> arguments, int64_t like,
             std::optional<at::ScalarType> dtype = {},
             const std::optional<c10::DimVector>& sizes = {});

// Whether one of these operands lies on a device; whether one lies on the CPU.
bool any_on_device(const Code& code, const std::vector<Operand>& operands);
bool any_on_host(const Code& code, const std::vector<Operand>& operands);

// Whether the host must wait for the device to learn what the call gives, or how large that is.
bool reads_device(const Code& code, const Instruction& call);

}  // namespace aleator::internal
