// Lets one of Aleator's own functions appear in a trace as one call, as the user made it.
//
//   Step step("aleator::wrap", t);
//   return step.returns(hide(t));
//
// Every function through which values pass other than by operators must be a step: that is how a
// trace follows them, and how `capture` knows that it could not replay them.
#pragma once

#include <c10/util/SmallVector.h>

#include "aleator/dispatch/mode.h"

namespace aleator {

enum class CallKind : uint8_t { kOperator, kFunction, kDraw, kCost };

namespace internal {

struct StepCall {
  CallKind kind;
  std::string_view name;
  std::vector<std::string_view> argument_names;
  Values arguments;
};

// A mode that is also told of steps. They nest, and it still sees the operators inside them.
class StepWatcher : public Mode {
 public:
  // If this throws, `end` is not called.
  virtual void begin(const StepCall& step) = 0;
  virtual void end(c10::ArrayRef<c10::IValue> results, bool failed) = 0;
};

class Step {
 public:
  using Arguments = std::vector<std::pair<std::string_view, c10::IValue>>;

  // `arguments` returns Arguments, and is called only if a mode is on.
  template <std::invocable Make>
  Step(std::string_view name, const Make& arguments, CallKind kind = CallKind::kFunction) {
    if (any_mode_active()) begin(kind, name, arguments());
  }
  template <std::convertible_to<c10::IValue> Value>
  Step(std::string_view name, const Value& t) : Step(name, [&] { return Arguments{{"t", t}}; }) {}
  // Without `returns`, the step counts as failed.
  ~Step() {
    if (!watchers_.empty()) abandon();
  }
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  template <class Result>
  Result returns(Result result) {
    if (!watchers_.empty()) end(c10::IValue(result));
    return result;
  }

 private:
  void begin(CallKind kind, std::string_view name, Arguments arguments);
  void end(const c10::IValue& result);
  void abandon() noexcept;

  c10::SmallVector<StepWatcher*, 2> watchers_;
};

}  // namespace internal
}  // namespace aleator
