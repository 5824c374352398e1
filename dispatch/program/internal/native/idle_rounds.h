// Note [Idle rounds]
// A loop that `any_sample` ends is recorded at its longest. Where a replay's samples finish sooner,
// the model's remaining rounds are masked, and so each does what the one before it did: nothing.
// The same holds for the matching rounds of every later loop, as in the backward pass.
//
// So of consecutive idle rounds only the first runs. A value that a skipped round would have given
// to a task that does run is copied from the same place in that first one. Whether a model's masked
// rounds really are idle is for the caller to test: Note [Loops that end early].
#pragma once

#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {

class IdleRounds {
 public:
  // One pass through the body of any loop of the schedule.
  struct Round {
    // A buffer that it makes, and that outlasts it.
    struct Kept {
      // Among the arrays of the round's tasks.
      int64_t place;
      int64_t buffer;
      // Later rounds; -1 stands for any task that always runs.
      c10::SmallVector<int64_t, 2> readers;
    };

    // Places of tasks.
    int64_t first;
    int64_t end;
    // It works on what the model did after these tests, and those between. None if `low` is larger.
    int64_t low;
    int64_t high;
    // How many tests it has itself.
    int64_t tests = 0;
    // Whether it could be skipped after the round before.
    bool is_alike = false;
    std::vector<Kept> kept;
  };

  // It finds no rounds unless the schedule has tests, and is all on the CPU.
  explicit IdleRounds(const Schedule& schedule);

  const std::vector<Round>& rounds() const { return rounds_; }

  // The rest are for a replay. It tells each test in turn, and whether that has ended its loop.
  void begin();
  void note_test(bool has_ended);
  bool is_skipped(int64_t round) const;
  // Does all that is needed in place of these rounds.
  void skip(int64_t first, int64_t end, const std::vector<Buffer>& buffers,
            c10::function_ref<char*(int64_t buffer)> address);

 private:
  void find_rounds(const Schedule& schedule, const std::vector<int64_t>& makers);
  void follow_values(const Schedule& schedule, const std::vector<int64_t>& makers);
  bool is_idle(const Round& round) const;

  std::vector<Round> rounds_;
  // For each test, the one that ended its loop when it was recorded.
  std::vector<int64_t> last_tests_;
  // By test: whether the model's work after it is masked.
  std::vector<bool> is_masked_;
  int64_t next_test_ = 0;
  std::vector<std::vector<char>> copies_;
};

}  // namespace aleator::internal
