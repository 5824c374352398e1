// Decides once where each buffer of a schedule lies, and which tasks need running only once.
#pragma once

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

struct MemoryPlan {
  struct Home {
    // If it is only a copy of part of another buffer: that one, and how many bytes into it.
    int64_t original = -1;
    int64_t byte = 0;
    // In the arena, unless it is fixed or transient.
    int64_t address = -1;
    // Only libtorch touches it, and it is large: it is whatever a call returns, until its last use.
    bool is_transient = false;
    // Whether it is constant-folded: the same in every run, and so computed once.
    bool is_folded = false;
    // The places of tasks; one past the last for an output.
    int64_t first_use = -1;
    int64_t last_use = -1;
  };

  // Leaves out the tasks that only copy what nothing will change.
  MemoryPlan(Schedule& schedule, const std::vector<int64_t>& output_buffers);

  // The same place, in the original buffer if that of `place` is only a copy.
  Task::Place resolved(Task::Place place) const;
  bool runs_once(const Task& task) const;

  std::vector<Home> homes;
  int64_t arena_bytes = 0;
};

}  // namespace aleator::internal
