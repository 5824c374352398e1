#include "aleator/stochastic/internal/compiled/loop_ends.h"

#include "aleator/dispatch/program/internal/native/loops.h"

namespace aleator::internal {
namespace {

constexpr int kAgreementsNeeded = 2;
// Rounding can flip a draw, so one disagreement proves nothing.
constexpr int kMostDisagreements = 2;

}  // namespace

LoopEnds::LoopEnds(const Code& code, Noise& noise) : noise_(&noise) {
  for (const Instruction& call : code.instructions) {
    if (call.op.name == kLoopTest) tests_.push_back({call.results[0].literal.toBool()});
  }
}

void LoopEnds::begin(bool is_rehearsal) {
  is_rehearsal_ = is_rehearsal;
  has_ended_ = false;
  next_ = 0;
  skipped_.clear();
  stop_ = Stop::kElsewhere;
}

void LoopEnds::fail(Stop stop) {
  stop_ = stop;
  throw GuardFailed();
}

bool LoopEnds::on_test(bool value) {
  const Test& test = tests_[next_++];
  const bool may_skip = disagreements_ < kMostDisagreements;
  if (value && has_ended_) fail(Stop::kElsewhere);
  if (value && !test.recorded) fail(may_skip ? Stop::kLonger : Stop::kElsewhere);
  if (value) return false;
  if (!test.recorded) return end(), false;
  if (!may_skip) fail(Stop::kElsewhere);
  if (test.agreements < kAgreementsNeeded && !is_rehearsal_) fail(Stop::kUntested);
  skipped_.push_back(next_ - 1);
  if (!std::exchange(has_ended_, true)) noise_->mark();
  return skips_idle_rounds_;
}

void LoopEnds::end() {
  if (std::exchange(has_ended_, false)) noise_->return_to_mark();
}

void LoopEnds::learn(bool agreed) {
  if (skipped_.empty()) return;
  if (!agreed && std::exchange(skips_idle_rounds_, false)) {
    for (Test& test : tests_) test.agreements = 0;
    return;
  }
  disagreements_ = agreed ? 0 : disagreements_ + 1;
  for (const size_t place : skipped_)
    tests_[place].agreements = agreed ? tests_[place].agreements + 1 : 0;
}

void LoopEnds::doubt() {
  for (Test& test : tests_) test.agreements = std::min(test.agreements, kAgreementsNeeded - 1);
}

}  // namespace aleator::internal
