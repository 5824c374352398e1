#include "aleator/dispatch/program/internal/fusion/motion.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <numeric>

namespace aleator::internal {
namespace {

// While all that is kept fits a core's cache, loading it is cheaper than any arithmetic.
constexpr int64_t kCachedBytes = 1 << 18;
// A value with more readers is the same in each round of a loop, and so is kept only once.
constexpr int kMostReaders = 32;

// Sorted.
using Buffers = c10::SmallVector<int64_t, 4>;

class Recomputer {
 public:
  Recomputer(Schedule& schedule, const std::vector<int64_t>& starts)
      : schedule_(&schedule),
        starts_(&starts),
        producers_(schedule.producers()),
        readers_(schedule.buffers.size()) {
    for (size_t block = 0; block + 1 < starts.size(); ++block)
      blocks_.resize(starts[block + 1], block);
    for (const Task& task : schedule.tasks) {
      for (const Array& operand : task.operands()) ++readers_[operand.buffer];
    }
    std::vector<bool> is_counted(schedule.buffers.size());
    int64_t kept = 0;
    for (size_t block = 0; block + 1 < starts.size(); ++block) {
      for (const int64_t buffer : read_from_afar(block)) {
        if (!is_counted[buffer]) kept += bytes(buffer);
        is_counted[buffer] = true;
      }
    }
    is_cached_ = kept <= kCachedBytes;
  }

  // Appends the block's tasks to `tasks`.
  void rewrite(size_t block, std::vector<Task>& tasks) {
    const std::vector<int64_t> distant = read_from_afar(block);
    loaded_ = {distant.begin(), distant.end()};
    recomputed_ = {};
    for (const int64_t buffer : distant) {
      if (readers_[buffer] > kMostReaders) continue;
      loaded_.erase(buffer);
      needs_ = {};
      for (const int64_t needed : needs_of(buffer, buffer)) loaded_.insert(needed);
      mark(buffer);
    }
    for (int64_t i = (*starts_)[block]; i < (*starts_)[block + 1]; ++i) {
      if (schedule_->tasks[i].can_fuse()) {
        append(schedule_->tasks[i], tasks);
      } else {
        tasks.push_back(schedule_->tasks[i]);
      }
    }
  }

 private:
  int64_t bytes(int64_t buffer) const { return schedule_->buffers[buffer].bytes; }
  const Task& producer(int64_t buffer) const { return schedule_->tasks[producers_[buffer]]; }

  // The latest first, since those are computed from the others.
  std::vector<int64_t> read_from_afar(size_t block) const {
    std::vector<int64_t> found;
    for (int64_t i = (*starts_)[block]; i < (*starts_)[block + 1]; ++i) {
      if (!schedule_->tasks[i].can_fuse()) continue;
      for (const Array& operand : schedule_->tasks[i].operands()) {
        const int64_t place = producers_[operand.buffer];
        if (place >= 0 && blocks_[place] + 1 < block) found.push_back(operand.buffer);
      }
    }
    std::ranges::sort(found, std::greater(),
                      [&](int64_t buffer) { return std::pair(producers_[buffer], buffer); });
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  bool is_cheap(int64_t buffer, int64_t root) const {
    if (producers_[buffer] < 0 || blocks_[producers_[buffer]] != blocks_[producers_[root]])
      return false;
    const Task& task = producer(buffer);
    const auto is_mutable = [&](const Array& one) {
      return schedule_->buffers[one.buffer].is_mutable;
    };
    return task.kind == Task::Kind::kMap && task.formula->cost == Formula::Cost::kCheap &&
           std::ranges::none_of(task.operands(), is_mutable);
  }

  // What the block would have to load to have `buffer`, on the way to `root`. That is the buffer
  // itself where computing it again saves nothing.
  Buffers needs_of(int64_t buffer, int64_t root) {
    const Buffer& own = schedule_->buffers[buffer];
    if (loaded_.contains(buffer) || own.fixed.defined() || 8 * own.bytes <= bytes(root)) return {};
    if (const auto known = needs_.find(buffer); known != needs_.end()) return known->second.first;
    if (!is_cheap(buffer, root)) return {buffer};
    Buffers all;
    for (const Array& operand : producer(buffer).operands())
      all.append(needs_of(operand.buffer, root));
    std::ranges::sort(all);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    int64_t total = 0;
    for (const int64_t needed : all) total += bytes(needed);
    // With one reader the map only moves, and is not done twice.
    const bool pays = readers_[buffer] == 1 ? total <= own.bytes : total < own.bytes && !is_cached_;
    return (needs_[buffer] = {pays ? all : Buffers{buffer}, pays}).first;
  }

  void mark(int64_t buffer) {
    const auto found = needs_.find(buffer);
    if (found == needs_.end() || !found->second.second ||
        !recomputed_.try_emplace(buffer, -1).second)
      return;
    for (const Array& operand : producer(buffer).operands()) mark(operand.buffer);
  }

  // Appends a task, after those that give its operands anew.
  void append(Task task, std::vector<Task>& tasks) {
    for (size_t i = task.written; i < task.arrays.size(); ++i) {
      int64_t& buffer = task.arrays[i].buffer;
      const auto found = recomputed_.find(buffer);
      if (found == recomputed_.end()) continue;
      if (found->second < 0) {
        Task again = producer(buffer);
        again.arrays[0].buffer = found->second = std::ssize(schedule_->buffers);
        schedule_->buffers.push_back({bytes(buffer)});
        append(std::move(again), tasks);
      }
      buffer = found->second;
    }
    tasks.push_back(std::move(task));
  }

  Schedule* schedule_;
  const std::vector<int64_t>* starts_;
  std::vector<int64_t> producers_;
  // By task.
  std::vector<size_t> blocks_;
  std::vector<int> readers_;
  bool is_cached_ = false;
  // The rest are of the block at hand. `recomputed_` has each such buffer's copy, or -1 until that
  // is made. `needs_` also says whether computing it again pays.
  absl::flat_hash_set<int64_t> loaded_;
  absl::flat_hash_map<int64_t, int64_t> recomputed_;
  absl::flat_hash_map<int64_t, std::pair<Buffers, bool>> needs_;
};

}  // namespace

void hoist_reductions(Schedule& schedule) {
  const std::vector<int64_t> producers = schedule.producers();
  // The task that each one is to follow, which for most is itself.
  std::vector<int64_t> anchors(schedule.tasks.size());
  std::iota(anchors.begin(), anchors.end(), 0);
  std::vector<int64_t> order = anchors;
  for (size_t i = 0; i < anchors.size(); ++i) {
    if (schedule.tasks[i].kind != Task::Kind::kReduce) continue;
    const int64_t source = producers[schedule.tasks[i].arrays[1].buffer];
    if (source >= 0) anchors[i] = anchors[source];
  }
  std::ranges::stable_sort(order, {}, [&](int64_t place) { return anchors[place]; });
  std::vector<Task> tasks;
  tasks.reserve(order.size());
  for (const int64_t place : order) tasks.push_back(std::move(schedule.tasks[place]));
  schedule.tasks = std::move(tasks);
}

void recompute_cheap_values(Schedule& schedule, std::vector<int64_t>& starts) {
  Recomputer recomputer(schedule, starts);
  std::vector<Task> tasks;
  std::vector<int64_t> new_starts = {0};
  for (size_t block = 0; block + 1 < starts.size(); ++block) {
    recomputer.rewrite(block, tasks);
    new_starts.push_back(std::ssize(tasks));
  }
  schedule.tasks = std::move(tasks);
  const std::vector<int64_t> new_places = schedule.remove_dead_tasks();
  for (size_t i = 0; i < starts.size(); ++i) starts[i] = new_places[new_starts[i]];
}

}  // namespace aleator::internal
