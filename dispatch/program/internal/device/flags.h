// Note [Guards as flags]
// A guard on a device would make the host wait. So each that reads a boolean becomes a flag on the
// device, and the program runs on, whatever the flags say. Whoever runs it looks at them all at the
// end. A kernel that asserts on bad values would end the process before then, so once a flag is
// down, indices are replaced by 0 and the parameters of samplers by 1.
//
// Where the host reads something anyway, the flags so far are read just before.
#pragma once

#include "aleator/dispatch/program/internal/code.h"

namespace aleator::internal {

struct FlaggedCode {
  // Unless there are no flags, it has two more outputs: a boolean vector of them, and their `all`.
  Code code;
  // For each flag, its guard's `Instruction::complaint`.
  std::vector<std::string> complaints;
};

FlaggedCode guards_as_flags(const Code& code);

}  // namespace aleator::internal
