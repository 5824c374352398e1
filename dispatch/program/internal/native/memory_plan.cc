#include "aleator/dispatch/program/internal/native/memory_plan.h"

#include <absl/container/flat_hash_map.h>

namespace aleator::internal {
namespace {

// Up to this size, copying a call's result is cheaper than making views of it for later calls.
constexpr int64_t kMostCopiedBytes = 1 << 12;

// Where libtorch makes results of this size, kernels take theirs from its allocator too. In the
// arena they would add to the peak, wherever in the step that is.
constexpr int64_t kLeastSharedBytes = 1 << 18;

void find_uses(const Schedule& schedule, MemoryPlan& plan) {
  const auto is_large = [&](const Array& array) {
    return schedule.buffers[array.buffer].bytes >= kLeastSharedBytes;
  };
  const bool shares = std::ranges::any_of(schedule.tasks, [&](const Task& task) {
    return task.kind == Task::Kind::kCall && std::ranges::any_of(task.results(), is_large);
  });
  const auto use = [&](const Array& array, int64_t place, Task::Kind kind) {
    MemoryPlan::Home& home = plan.homes[array.buffer];
    if (const Buffer& buffer = schedule.buffers[array.buffer]; home.first_use < 0) {
      home.first_use = place;
      home.is_transient = (kind == Task::Kind::kCall || (shares && is_large(array))) &&
                          !buffer.fixed.defined() &&
                          (!buffer.device.is_cpu() || buffer.bytes > kMostCopiedBytes);
    }
    home.last_use = place;
    home.is_transient &= kind == Task::Kind::kCall || kind == Task::Kind::kFused;
  };
  for (int64_t i = 0; i < std::ssize(schedule.tasks); ++i) {
    for (const Array& array : schedule.tasks[i].arrays) use(array, i, schedule.tasks[i].kind);
  }
  for (const Array& output : schedule.outputs)
    use(output, std::ssize(schedule.tasks), Task::Kind::kCall);
}

void lay_out(const Schedule& schedule, MemoryPlan& plan) {
  const auto size_of = [&](int64_t buffer) {
    const int64_t bytes = schedule.buffers[buffer].bytes;
    const int64_t unit = bytes < 256 ? 16 : 64;
    // Arrays that lie a power of two apart would all compete for the same sets of the cache.
    const int64_t stagger = bytes < 4096 ? 0 : 5 * unit;
    return (std::max<int64_t>(bytes, 1) + unit - 1) / unit * unit + stagger;
  };
  std::vector<std::pair<int64_t, int64_t>> events;
  for (int64_t i = 0; i < std::ssize(plan.homes); ++i) {
    const MemoryPlan::Home& home = plan.homes[i];
    if (home.first_use < 0 || home.is_transient || schedule.buffers[i].fixed.defined()) continue;
    // At one task, new buffers get their addresses before dead ones give theirs up.
    events.emplace_back(2 * home.first_use, i);
    events.emplace_back(2 * home.last_use + 1, i);
  }
  std::ranges::sort(events);
  absl::flat_hash_map<int64_t, std::vector<int64_t>> unused;
  for (const auto& [time, buffer] : events) {
    const int64_t size = size_of(buffer);
    std::vector<int64_t>& addresses = unused[size];
    int64_t& address = plan.homes[buffer].address;
    if (time % 2 != 0) {
      addresses.push_back(address);
    } else if (!addresses.empty()) {
      address = addresses.back();
      addresses.pop_back();
    } else {
      address = size % 64 == 0 ? (plan.arena_bytes + 63) / 64 * 64 : plan.arena_bytes;
      plan.arena_bytes = address + size;
    }
  }
}

}  // namespace

MemoryPlan::MemoryPlan(const Schedule& schedule) : homes(schedule.buffers.size()) {
  find_uses(schedule, *this);
  lay_out(schedule, *this);
}

}  // namespace aleator::internal
