#include "aleator/dispatch/program/internal/native/repeats.h"

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>

namespace aleator::internal {
namespace {

// A period is a distance at which a few tasks come again. Only the nearest such are tried.
constexpr int64_t kProbe = 3;
constexpr int kMostCandidates = 48;

// What a task does, whatever its buffers.
uint64_t form_of(const Task& task) {
  uint64_t form = absl::HashOf(task.kind, task.row, task.formula, task.extent, task.stride);
  if (task.call != nullptr) form = absl::HashOf(form, task.call->op.name);
  for (const Array& array : task.arrays) form = absl::HashOf(form, array.layout);
  return form;
}

}  // namespace

Repeats::Repeats(const std::vector<Task>& tasks) : next_(tasks.size(), -1) {
  // Any odd number would do.
  constexpr uint64_t kBase = 0x9E3779B97F4A7C15;
  for (const Task& task : tasks) {
    prefixes_.push_back(prefixes_.back() * kBase + form_of(task));
    powers_.push_back(powers_.back() * kBase);
  }
  absl::flat_hash_map<uint64_t, int64_t> seen;
  for (int64_t i = std::ssize(tasks) - kProbe; i >= 0; --i)
    next_[i] = std::exchange(seen.try_emplace(hash(i, kProbe), -1).first->second, i);
}

uint64_t Repeats::hash(int64_t first, int64_t length) const {
  return prefixes_[first + length] - prefixes_[first] * powers_[length];
}

Repeats::Stretch Repeats::longest(int64_t first, int64_t end) const {
  Stretch best;
  int64_t again = next_[first];
  for (int tried = 0; tried < kMostCandidates && again >= 0; ++tried, again = next_[again]) {
    const int64_t period = again - first;
    if (again + period > end) break;
    if (hash(first, period) != hash(again, period)) continue;
    int64_t low = period;
    for (int64_t high = end - again; low < high;) {
      const int64_t middle = (low + high + 1) / 2;
      hash(first, middle) == hash(again, middle) ? low = middle : high = middle - 1;
    }
    if (period + low > best.length) best = {period, period + low};
  }
  return best;
}

}  // namespace aleator::internal
