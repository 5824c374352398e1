// Turns the tasks of a schedule that take most of its time into launches of generated code.
// See Note [Rolling], Note [Nests] and Note [The cache of kernels].
#pragma once

#include "aleator/dispatch/kernels/internal/runtime.h"
#include "aleator/dispatch/program/internal/fusion/compiler.h"
#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

// An array, by the `extent` of a task of the kind `kFused`.
using KernelEntries = std::shared_ptr<const primitives::Entry>;

// With `fuses_all`, even what runs once on a few numbers is compiled. Throws `CannotFuse`, and the
// schedule is then of no use.
KernelEntries fuse(Schedule& schedule, const Compiler& compiler, bool fuses_all);

// What each entry is to be given.
const primitives::Runtime& kernel_runtime();

}  // namespace aleator::internal
