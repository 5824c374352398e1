#include "aleator/dispatch/program/internal/native/idle_rounds.h"

#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/native/repeats.h"

namespace aleator::internal {
namespace {

constexpr int64_t kLeastRounds = 4;
constexpr int64_t kNoTest = std::numeric_limits<int64_t>::max();

bool went_on(const Task& test) { return test.call->results[0].literal.toBool(); }

// For each buffer, the first task that has it. A launch does not say which arrays it writes.
std::vector<int64_t> makers_of(const Schedule& schedule) {
  std::vector<int64_t> makers(schedule.buffers.size(), -1);
  for (int64_t i = std::ssize(schedule.tasks) - 1; i >= 0; --i) {
    for (const Array& array : schedule.tasks[i].arrays) {
      if (!schedule.buffers[array.buffer].fixed.defined()) makers[array.buffer] = i;
    }
  }
  return makers;
}

// Whether the task a period before or after has the same buffer there, as it has a loop's
// constants.
bool is_invariant(const std::vector<Task>& tasks, int64_t task, size_t place, int64_t period) {
  return std::ranges::any_of(std::array{task - period, task + period}, [&](int64_t other) {
    return other >= 0 && other < std::ssize(tasks) && place < tasks[other].arrays.size() &&
           tasks[other].arrays[place].buffer == tasks[task].arrays[place].buffer;
  });
}

bool can_be_skipped(const Task& task, const std::vector<Buffer>& buffers) {
  if (task.is_loop_test()) return went_on(task);
  return (task.call == nullptr || is_built_in(task.call->op.name)) &&
         std::ranges::none_of(task.arrays,
                              [&](const Array& one) { return buffers[one.buffer].is_mutable; });
}

}  // namespace

IdleRounds::IdleRounds(const Schedule& schedule) {
  for (int64_t count = 0; const Task& task : schedule.tasks) {
    if (!task.is_loop_test()) continue;
    if (++count; !went_on(task)) last_tests_.resize(count, count - 1);
    is_masked_.push_back(false);
  }
  // A loop may also end by a limit on its rounds.
  last_tests_.resize(is_masked_.size(), std::ssize(is_masked_) - 1);
  if (is_masked_.empty() ||
      !std::ranges::all_of(schedule.buffers, &at::Device::is_cpu, &Buffer::device))
    return;
  const std::vector<int64_t> makers = makers_of(schedule);
  find_rounds(schedule, makers);
  follow_values(schedule, makers);
}

void IdleRounds::find_rounds(const Schedule& schedule, const std::vector<int64_t>& makers) {
  const std::vector<Task>& tasks = schedule.tasks;
  const Repeats repeats(tasks);
  for (int64_t i = 0; i < std::ssize(tasks); ++i) {
    auto [period, length] = repeats.longest(i, std::ssize(tasks));
    if (length == 0) continue;
    // Where tasks alike take turns, as on two running totals, a round has one of each.
    int64_t turns = 1;
    for (int64_t task = i + length - period; task < i + length; ++task) {
      for (size_t place = 0; place < tasks[task].arrays.size(); ++place) {
        const int64_t maker = makers[tasks[task].arrays[place].buffer];
        if (maker >= i && !is_invariant(tasks, task, place, period))
          turns = std::max(turns, (task - maker + period - 1) / period);
      }
    }
    period *= turns;
    if (length < kLeastRounds * period) continue;
    for (int64_t first = i; first + period <= i + length; first += period)
      rounds_.push_back({first, first + period, kNoTest, -1, 0, first > i});
    i = rounds_.back().end - 1;
  }
}

void IdleRounds::follow_values(const Schedule& schedule, const std::vector<int64_t>& makers) {
  const std::vector<Task>& tasks = schedule.tasks;
  std::vector<int64_t> round_of(tasks.size(), -1);
  for (int64_t i = 0; i < std::ssize(rounds_); ++i)
    std::fill(round_of.begin() + rounds_[i].first, round_of.begin() + rounds_[i].end, i);
  // By task, as `Round::low` and `Round::high`. By buffer, as `Kept::readers`.
  std::vector<std::pair<int64_t, int64_t>> ranges(tasks.size(), {kNoTest, -1});
  std::vector<c10::SmallVector<int64_t, 2>> readers(schedule.buffers.size());
  for (const Array& output : schedule.outputs) readers[output.buffer].push_back(-1);
  const auto widen = [](int64_t& low, int64_t& high, std::pair<int64_t, int64_t> other) {
    low = std::min(low, other.first);
    high = std::max(high, other.second);
  };
  int64_t test = -1;
  for (int64_t i = 0; i < std::ssize(tasks); ++i) {
    Round* round = round_of[i] < 0 ? nullptr : &rounds_[round_of[i]];
    const bool is_in_model_loop = test >= 0 && test < last_tests_[test];
    auto& [low, high] = ranges[i];
    if (is_in_model_loop) low = high = test;
    for (size_t place = 0; place < tasks[i].arrays.size(); ++place) {
      const int64_t buffer = tasks[i].arrays[place].buffer;
      const int64_t maker = makers[buffer];
      if (maker < 0 || maker >= (round != nullptr ? round->first : i)) continue;
      if (readers[buffer].empty() || readers[buffer].back() != round_of[i])
        readers[buffer].push_back(round_of[i]);
      const int64_t period = round != nullptr ? round->end - round->first : 0;
      const bool is_carried =
          round != nullptr && (i - maker <= period || is_invariant(tasks, i, place, period));
      if (!is_in_model_loop && !is_carried) widen(low, high, ranges[maker]);
    }
    if (tasks[i].is_loop_test()) ++test;
    if (round == nullptr) continue;
    round->tests += tasks[i].is_loop_test() ? 1 : 0;
    round->is_alike &= can_be_skipped(tasks[i], schedule.buffers);
    widen(round->low, round->high, ranges[i]);
    if (i + 1 < round->end) continue;
    // A later loop finds the round of the model's that a value belongs to by way of this one.
    for (int64_t own = round->first; own <= i; ++own) ranges[own] = {round->low, round->high};
    // Whether its own tests are masked follows from the one before them.
    if (round->tests > 0) round->high = round->low;
  }
  for (size_t i = 0; i < rounds_.size(); ++i) {
    Round& round = rounds_[i];
    for (int64_t place = 0, task = round.first; task < round.end; ++task) {
      for (const Array& array : tasks[task].arrays) {
        if (makers[array.buffer] == task && !readers[array.buffer].empty())
          round.kept.push_back({place, array.buffer, std::exchange(readers[array.buffer], {})});
        ++place;
      }
    }
    const auto form = [&](const Round::Kept& one) {
      return std::pair(one.place, schedule.buffers[one.buffer].bytes);
    };
    round.is_alike =
        round.is_alike && std::ranges::equal(round.kept, rounds_[i - 1].kept, {}, form, form);
  }
}

void IdleRounds::begin() {
  is_masked_.assign(is_masked_.size(), false);
  next_test_ = 0;
}

void IdleRounds::note_test(bool has_ended) {
  const int64_t test = next_test_++;
  if (has_ended && !is_masked_[test])
    std::fill(is_masked_.begin() + test, is_masked_.begin() + last_tests_[test], true);
}

bool IdleRounds::is_idle(const Round& round) const {
  return round.low <= round.high && is_masked_[round.low] && round.high <= last_tests_[round.low] &&
         is_masked_[round.high];
}

bool IdleRounds::is_skipped(int64_t round) const {
  return round >= 0 && rounds_[round].is_alike && is_idle(rounds_[round]) &&
         is_idle(rounds_[round - 1]);
}

void IdleRounds::skip(int64_t first, int64_t end, const std::vector<Buffer>& buffers,
                      c10::function_ref<char*(int64_t buffer)> address) {
  // A skipped round's values may lie where the first one's do, so those are read beforehand.
  const std::vector<Round::Kept>& model = rounds_[first - 1].kept;
  copies_.resize(std::max(copies_.size(), model.size()));
  for (size_t i = 0; i < model.size(); ++i) {
    const char* bytes = address(model[i].buffer);
    copies_[i].assign(bytes, bytes + buffers[model[i].buffer].bytes);
  }
  for (int64_t round = first; round < end; ++round) {
    for (size_t i = 0; const Round::Kept& kept : rounds_[round].kept) {
      if (!std::ranges::all_of(kept.readers, [&](int64_t reader) { return is_skipped(reader); }))
        std::ranges::copy(copies_[i], address(kept.buffer));
      ++i;
    }
  }
}

}  // namespace aleator::internal
