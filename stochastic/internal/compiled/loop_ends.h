// Note [Loops that end early]
// A loop that `any_sample` ends has another length in each step, and the longest so far is the one
// that is recorded. Where a replay's samples finish sooner, the remaining rounds change nothing
// under the loop's mask. So it skips what it can of them, by Note [Idle rounds], and gives the
// random numbers of the others back.
//
// That rests on how the model is written, so it is tested: until two steps that ended at or before
// a round have agreed with the uncompiled step, such a step is run both ways.
#pragma once

#include "aleator/dispatch/program/internal/native/noise.h"

namespace aleator::internal {

class LoopEnds {
 public:
  // Why a replay stopped.
  enum class Stop : uint8_t { kElsewhere, kLonger, kUntested };

  LoopEnds(const Code& code, Noise& noise);

  // How many of the recorded tests were true.
  int64_t rounds() const { return std::ranges::count(tests_, true, &Test::recorded); }
  bool empty() const { return tests_.empty(); }

  // A rehearsal may skip rounds that are untested, since it will be compared.
  void begin(bool is_rehearsal);
  // Throws `GuardFailed` if the replay cannot go on. Returns whether it may skip idle rounds.
  bool on_test(bool value);
  void end();
  Stop stop() const { return stop_; }

  // Tells it whether the last rehearsal agreed with the uncompiled step.
  void learn(bool agreed);
  // Has each round tested once more.
  void doubt();

 private:
  struct Test {
    bool recorded;
    int agreements = 0;
  };

  [[noreturn]] void fail(Stop stop);

  std::vector<Test> tests_;
  Noise* noise_;
  int disagreements_ = 0;
  // Skipping asks more of a model than running its masked rounds does, so it is the first to go.
  bool skips_idle_rounds_ = true;
  // Of the replay that is under way.
  bool is_rehearsal_ = false;
  bool has_ended_ = false;
  size_t next_ = 0;
  std::vector<size_t> skipped_;
  Stop stop_ = Stop::kElsewhere;
};

}  // namespace aleator::internal
