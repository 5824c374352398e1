#include "aleator/dispatch/program/internal/fusion/blocks.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <numeric>

#include "aleator/dispatch/program/internal/native/repeats.h"

namespace aleator::internal {
namespace {

// A compiler's time grows faster than the length of a function.
constexpr int64_t kLongestBlock = 400;
// A shorter body is repeated within its block, and a shorter stretch is no loop.
constexpr int64_t kShortestBlock = 12;
constexpr int64_t kShortestStretch = 48;

class Roller {
 public:
  explicit Roller(const Schedule& schedule)
      : schedule_(&schedule), producers_(schedule.producers()), repeats_(schedule.tasks) {}

  std::vector<int64_t> starts() && {
    const auto count = std::ssize(schedule_->tasks);
    is_start_.resize(count + 1);
    is_start_.back() = true;
    cut_loops(0, count);
    std::vector<int64_t> all = {0};
    for (int64_t next = 0, i = 1; i <= count; ++i) {
      for (next = std::max(next, i); !is_start_[next];) ++next;
      // A loop in which some rounds do more has a long period, or none, yet its rounds start alike.
      const bool starts_alike = i - all.back() >= kShortestBlock && next - i >= kShortestBlock &&
                                openings_.contains(repeats_.hash(i, kShortestBlock));
      // No work moves past a test, so that a round can be skipped whole: Note [Idle rounds].
      if (i == next || starts_alike || i - all.back() == kLongestBlock ||
          schedule_->tasks[i].is_loop_test())
        all.push_back(i);
    }
    return all;
  }

 private:
  void cut_loops(int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      auto [period, length] = repeats_.longest(i, end);
      if (length < kShortestStretch) continue;
      const int64_t phase = narrowest_cut(i + (length / period / 2) * period, period);
      const int64_t block = (kShortestBlock + period - 1) / period * period;
      const int64_t count = (length - phase) / block;
      if (count < 2) continue;
      i += phase;
      openings_.insert(repeats_.hash(i, kShortestBlock));
      // A body may have loops of its own.
      if (block > kLongestBlock / 4) cut_loops(i, i + block);
      is_start_[i] = true;
      for (int64_t place = i; place <= i + (count - 1) * block; ++place)
        is_start_[place + block] = is_start_[place];
      i += count * block - 1;
    }
  }

  // How far into a body to cut, so that the fewest bytes pass from one block to the next.
  int64_t narrowest_cut(int64_t body, int64_t period) const {
    std::vector<int64_t> crossing(2 * period + 1);
    const auto cross = [&](int64_t made, int64_t lifetime, int64_t bytes) {
      crossing[made + 1] += bytes;
      crossing[made + lifetime + 1] -= bytes;
    };
    absl::flat_hash_map<int64_t, int64_t> lifetimes;
    const int64_t end = std::min(body + period, std::ssize(schedule_->tasks));
    for (int64_t i = body; i < end; ++i) {
      if (schedule_->tasks[i].is_loop_test()) return i - body;
      for (const Array& operand : schedule_->tasks[i].operands()) {
        const int64_t producer = producers_[operand.buffer];
        if (producer < 0 || i - producer > period) continue;
        const int64_t made = (producer - body + period) % period;
        lifetimes[made] = std::max(lifetimes[made], i - producer);
        // Each reader on the far side loads it again, perhaps in a nest of its own.
        cross(made, i - producer, schedule_->buffers[operand.buffer].bytes / 8);
      }
    }
    for (const auto& [made, lifetime] : lifetimes) {
      const Task& task = schedule_->tasks[body - period + made];
      // Even one number costs a store and a load.
      cross(made, lifetime, 16 + schedule_->buffers[task.arrays[0].buffer].bytes);
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
    for (int64_t i = 0; i < period; ++i) crossing[i] += crossing[i + period];
    return std::min_element(crossing.begin(), crossing.begin() + period) - crossing.begin();
  }

  const Schedule* schedule_;
  std::vector<int64_t> producers_;
  Repeats repeats_;
  std::vector<bool> is_start_;
  // The first few tasks of each loop's body.
  absl::flat_hash_set<uint64_t> openings_;
};

}  // namespace

std::vector<int64_t> block_starts(const Schedule& schedule) { return Roller(schedule).starts(); }

}  // namespace aleator::internal
