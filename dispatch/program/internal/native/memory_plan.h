// Decides once where each buffer of a schedule lies.
#pragma once

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

struct MemoryPlan {
  struct Home {
    // In the arena, unless it is fixed or transient.
    int64_t address = -1;
    // It is large, and no loop holds its address: it is whatever a call returns, or is allocated
    // for a kernel, and lives until its last use.
    bool is_transient = false;
    // The places of tasks; one past the last for an output.
    int64_t first_use = -1;
    int64_t last_use = -1;
  };

  explicit MemoryPlan(const Schedule& schedule);

  std::vector<Home> homes;
  int64_t arena_bytes = 0;
};

}  // namespace aleator::internal
