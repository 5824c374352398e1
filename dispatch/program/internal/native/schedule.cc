#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

std::vector<int64_t> Schedule::producers() const {
  std::vector<int64_t> places(buffers.size(), -1);
  for (int64_t i = 0; i < std::ssize(tasks); ++i) {
    for (const Array& result : tasks[i].results()) {
      if (!buffers[result.buffer].is_mutable) places[result.buffer] = i;
    }
  }
  return places;
}

std::vector<int64_t> Schedule::remove_dead_tasks() {
  std::vector<bool> is_read(buffers.size());
  std::vector<bool> is_live(tasks.size());
  for (const Array& output : outputs) is_read[output.buffer] = true;
  for (int64_t i = std::ssize(tasks) - 1; i >= 0; --i) {
    const Task& task = tasks[i];
    is_live[i] = task.is_ordered() || task.written == 0 || is_read[task.arrays[0].buffer] ||
                 buffers[task.arrays[0].buffer].is_mutable;
    if (!is_live[i]) continue;
    for (const Array& operand : task.operands()) is_read[operand.buffer] = true;
  }
  std::vector<int64_t> places = {0};
  for (int64_t i = 0; i < std::ssize(tasks); ++i) {
    if (is_live[i] && places.back() != i) tasks[places.back()] = std::move(tasks[i]);
    places.push_back(places.back() + (is_live[i] ? 1 : 0));
  }
  tasks.resize(places.back());
  return places;
}

}  // namespace aleator::internal
