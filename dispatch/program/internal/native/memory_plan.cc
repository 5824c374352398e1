#include "aleator/dispatch/program/internal/native/memory_plan.h"

namespace aleator::internal {
namespace {

// Up to this size, copying a call's result is cheaper than making views of it for later calls.
constexpr int64_t kMostCopiedBytes = 1 << 12;

void leave_out_copies(Schedule& schedule, MemoryPlan& plan) {
  std::vector<int64_t> writers(schedule.buffers.size());
  std::vector<int64_t> last_write(schedule.buffers.size(), -1);
  for (int64_t i = 0; const Task& task : schedule.tasks) {
    for (const int64_t buffer : task.writes) {
      ++writers[buffer];
      last_write[buffer] = i;
    }
    ++i;
  }
  int64_t place = -1;
  std::erase_if(schedule.tasks, [&](const Task& task) {
    ++place;
    if (!task.is_plain_copy) return false;
    const int64_t copy = task.places[0].buffer;
    const Task::Place source = plan.resolved(task.places[1]);
    if (writers[copy] > 1 || last_write[source.buffer] >= place || schedule.buffers[copy].is_input)
      return false;
    plan.homes[copy].original = source.buffer;
    plan.homes[copy].byte = source.byte;
    return true;
  });
  for (Task& task : schedule.tasks) {
    for (int64_t& buffer : task.reads) buffer = plan.resolved({buffer}).buffer;
  }
}

void find_uses(const Schedule& schedule, MemoryPlan& plan) {
  for (size_t i = 0; i < schedule.buffers.size(); ++i) {
    const Buffer& buffer = schedule.buffers[i];
    plan.homes[i].is_transient =
        !buffer.fixed.defined() && (!buffer.device.is_cpu() || buffer.bytes > kMostCopiedBytes);
  }
  for (int64_t i = 0; const Task& task : schedule.tasks) {
    for (const c10::ArrayRef<int64_t> used :
         {c10::ArrayRef<int64_t>(task.reads), c10::ArrayRef<int64_t>(task.writes)}) {
      for (const int64_t buffer : used) {
        MemoryPlan::Home& home = plan.homes[buffer];
        if (home.first_use < 0) home.first_use = i;
        home.last_use = i;
        home.is_transient &= task.call != nullptr;
      }
    }
    ++i;
  }
}

// A buffer is constant-folded if only folded buffers go into it, and all before it is first read.
void fold_constants(const Schedule& schedule, MemoryPlan& plan) {
  std::vector<bool> is_read(schedule.buffers.size());
  for (size_t i = 0; i < schedule.buffers.size(); ++i)
    plan.homes[i].is_folded = !schedule.buffers[i].is_input && !plan.homes[i].is_transient;
  for (const Task& task : schedule.tasks) {
    for (const int64_t buffer : task.writes) {
      // Of several results, one that varied would make the call run again for them all.
      if (is_read[buffer] || task.writes.size() > 1) plan.homes[buffer].is_folded = false;
    }
    for (const int64_t buffer : task.reads)
      is_read[buffer] = is_read[buffer] || std::ranges::count(task.writes, buffer) == 0;
  }
  for (const Task& task : schedule.tasks) {
    if (plan.runs_once(task)) continue;
    for (const int64_t buffer : task.writes) plan.homes[buffer].is_folded = false;
  }
}

void lay_out(const Schedule& schedule, MemoryPlan& plan) {
  const auto size_of = [&](int64_t buffer) {
    const int64_t bytes = schedule.buffers[buffer].bytes;
    const int64_t unit = bytes < 256 ? 16 : 64;
    return (std::max<int64_t>(bytes, 1) + unit - 1) / unit * unit;
  };
  std::vector<std::pair<int64_t, int64_t>> events;
  for (int64_t i = 0; i < std::ssize(plan.homes); ++i) {
    const MemoryPlan::Home& home = plan.homes[i];
    if (home.first_use < 0 || home.is_transient || schedule.buffers[i].fixed.defined()) continue;
    // At one task, new buffers get their addresses before dead ones give theirs up.
    events.emplace_back(home.is_folded ? -2 : 2 * home.first_use, i);
    if (!home.is_folded) events.emplace_back(2 * home.last_use + 1, i);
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

MemoryPlan::MemoryPlan(Schedule& schedule, const std::vector<int64_t>& output_buffers)
    : homes(schedule.buffers.size()) {
  leave_out_copies(schedule, *this);
  find_uses(schedule, *this);
  for (const int64_t buffer : output_buffers) {
    Home& home = homes[resolved({buffer}).buffer];
    home.last_use = std::ssize(schedule.tasks);
    if (home.first_use < 0) home.first_use = home.last_use;
  }
  fold_constants(schedule, *this);
  lay_out(schedule, *this);
}

Task::Place MemoryPlan::resolved(Task::Place place) const {
  const Home& home = homes[place.buffer];
  return home.original < 0 ? place : Task::Place{home.original, home.byte + place.byte};
}

bool MemoryPlan::runs_once(const Task& task) const {
  const auto is_folded = [&](int64_t buffer) { return homes[buffer].is_folded; };
  return !task.has_effects && std::ranges::all_of(task.reads, is_folded) &&
         std::ranges::all_of(task.writes, is_folded);
}

}  // namespace aleator::internal
