// Note [Deferred checks]
// Reading a value back from a device makes the host wait for all the work that it has queued. So
// during a step, a check of a device's tensor only computes its least and greatest values there.
// The checks of many steps are then read together. Until then, a step that failed one has the cost
// NaN and the gradient 0, and teaches no estimator. The checks of a thread that has ended pass to
// the next one to begin a step, and those that are left when the program ends are read then.
#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <memory>

#include "aleator/stochastic/distributions/internal/range.h"

namespace aleator::internal {

// Reads the checks of earlier steps if it is time.
void count_step();
// Counts a step, which this thread is in for as long as the flag lives and is false. Returns the
// moment, for `unless_failed`.
uint64_t begin_step(std::weak_ptr<const std::atomic<bool>> is_over);
bool in_step();

// False, having done nothing, unless the tensor's values are plain memory on a device.
bool defer_check(const at::Tensor& t, const Range& range,
                 c10::function_ref<std::string()> complaint);
// Defers the check that this boolean scalar is true. `complaint` is called later, if it is not.
void defer_flag(const at::Tensor& passed, std::function<std::string()> complaint);

// Whether this thread has deferred a check since that moment, which is still unread.
bool has_deferred_since(uint64_t since);
// `total`, or NaN if one of those checks fails.
at::Tensor unless_failed(const at::Tensor& total, uint64_t since);
// While estimators learn from a step that has unread checks, this thread's variable has that total.
at::Tensor& cost_of_unchecked_step();

// Reads this thread's checks, and returns the error of the oldest that failed, or an empty text.
// It keeps only that check.
std::string oldest_failure();
// Throws that error, and forgets the check.
void read_deferred_checks();

// While one lives, the read of a device's tensor is a check that could have been deferred. A step
// that is being recorded asks for its complaint, so that its replays can defer it.
class [[nodiscard]] DeferrableCheck {
 public:
  DeferrableCheck(const at::Tensor& t, c10::function_ref<std::string()> complaint);
  ~DeferrableCheck();
  DeferrableCheck(const DeferrableCheck&) = delete;
  DeferrableCheck& operator=(const DeferrableCheck&) = delete;

  // Empty if this thread has none.
  static std::string complaint();

 private:
  bool is_on_device_;
};

}  // namespace aleator::internal
